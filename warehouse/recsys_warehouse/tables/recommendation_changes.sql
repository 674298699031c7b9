create view recommendation_changes as
with night_before as (
    select max(as_of) as as_of from runs
    where in_history and as_of < (select as_of from runs where served)
),
previous as (
    select user_id, item_id, rank from recommendation_history
    where as_of = (select as_of from night_before)
),
-- A union rather than a full join, so that a filter on the user reaches both tables.
both_nights as (
    select user_id, item_id, rank, null as previous_rank from recommendations
    union all
    select user_id, item_id, null, rank from previous
),
paired as (
    select user_id, item_id, min(rank) as rank, min(previous_rank) as previous_rank
    from both_nights
    group by user_id, item_id
)
select
    user_id,
    item_id,
    case when rank is null then 'dropped' when previous_rank is null then 'added' else 'moved' end
        as change,
    rank,
    previous_rank,
    night_before.as_of as previous_as_of
from paired, night_before
where night_before.as_of is not null and rank is distinct from previous_rank

-- Fallbacks are left out: they say little about the user, and their scores are on other scales.
create view audiences as
with personal as (
    select user_id, item_id, rank, score from recommendations where not is_fallback
),
usual as (
    select user_id, avg(score) as mean, stddev_pop(score) as spread from personal group by user_id
),
standardised as (
    select
        p.item_id,
        p.user_id,
        -- Rounded, so that the order of summing cannot decide a tie.
        round(coalesce((p.score - usual.mean) / nullif(usual.spread, 0), 0), 6) as affinity,
        p.rank as list_rank,
        users.holdout
    from personal p
    join usual on usual.user_id = p.user_id
    join users on users.user_id = p.user_id
)
select
    item_id,
    row_number() over (partition by item_id order by affinity desc, list_rank, user_id) as rank,
    user_id,
    affinity,
    list_rank,
    holdout
from standardised

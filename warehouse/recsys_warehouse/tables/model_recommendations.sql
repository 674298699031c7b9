-- A view, so that the served model's lists are stored once.
create view model_recommendations as
with mixed_lists as not materialized (select user_id from recommendations where is_fallback)
select model, user_id, rank, item_id, score
from recommendations anti join mixed_lists using (user_id)
union all
-- Leaving out a pin would leave a gap. Renumbering is slow, so it is done only for these lists.
select
    model,
    user_id,
    (row_number() over (partition by model, user_id order by rank))::integer,
    item_id,
    score
from recommendations semi join mixed_lists using (user_id)
where not is_fallback
union all
select model, user_id, rank, item_id, score from stored.other_models

-- No list holds a product that its user has seen, unless it was liked and may be repeated.
with seen as (
    select owner, lists.item_id, bool_or(liked) as liked
    from user_items
    join lists using (user_id, product)
    group by all
)
select owner
from seen
join items using (item_id)
where not (seen.liked and items.repeatable)

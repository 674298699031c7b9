create view titled_similar_items as
select
    s.model,
    s.item_id,
    item.title,
    s.rank,
    s.similar_item_id,
    neighbour.title as similar_title,
    s.score
from similar_items s
join items item on item.item_id = s.item_id
join items neighbour on neighbour.item_id = s.similar_item_id

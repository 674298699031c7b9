create view titled_popular_items as
select p.list, p.segment, p.rank, p.item_id, item.title, p.score
from popular_items p
join items item on item.item_id = p.item_id

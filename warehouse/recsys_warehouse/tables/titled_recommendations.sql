-- Views name their columns, because a source's attributes may have any name.
create view titled_recommendations as
select
    r.user_id,
    r.rank,
    r.item_id,
    item.title,
    r.score,
    r.model,
    r.reason,
    r.because_item_id,
    because.title as because_title,
    r.as_of
from recommendations r
join items item on item.item_id = r.item_id
left join items because on because.item_id = r.because_item_id

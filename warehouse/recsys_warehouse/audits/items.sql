-- Every entry is a known item that the rules allow, with a finite score.
select owner
from lists
left join items using (item_id)
where (items.eligible and isfinite(lists.score) and lists.owner is not null) is not true

-- A user's rows are numbered without gaps, each has its own category, and no two share an item.
select user_id
from lists
group by user_id
having max(row_rank) <> count(distinct row_rank)
    or max(row_rank) <> count(distinct category)
    or count(distinct product) < count(*)

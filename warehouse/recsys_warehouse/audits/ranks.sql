-- Ranks run from 1 to at most top_n, without gaps.
select owner
from lists
group by owner
having min(rank) <> 1
    or max(rank) <> count(*)
    or sum(rank) <> count(*) * (count(*) + 1) // 2
    or max(rank) > getvariable('top_n')

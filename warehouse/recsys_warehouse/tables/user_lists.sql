create view user_lists as
select lists.*, users.holdout
from (
    select
        user_id,
        list(item_id order by rank) as item_ids,
        list(reason order by rank) as reasons,
        as_of
    from recommendations
    group by user_id, as_of
) lists
join users on users.user_id = lists.user_id

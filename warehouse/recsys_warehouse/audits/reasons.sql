-- Every served row has a reason, and any item that it credits is one the user liked.
with likes as (select user_id, item_id as because_item_id from user_items where liked)
select owner from lists where reason is null or reason = ''
union all
select owner from lists anti join likes using (user_id, because_item_id)
where because_item_id is not null

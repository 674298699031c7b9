-- A list of the user's own items holds no others.
select owner from lists anti join (from user_items where liked) using (user_id, product)

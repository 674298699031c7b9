-- Only known users who are not suppressed have a list.
select user_id
from (select user_id from lists where rank = 1)
anti join (select user_id from users where not suppressed) using (user_id)

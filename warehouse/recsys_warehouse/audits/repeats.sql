-- No list holds an item twice, or two variants of one product.
select owner
from lists
group by owner
having count(distinct product) < count(product)

-- No item is its own neighbour, or that of another variant of its product.
select owner from lists where key_product = product

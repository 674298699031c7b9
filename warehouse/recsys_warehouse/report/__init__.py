"""The HTML report of a run. `page` puts it together from the other files and `templates/`."""

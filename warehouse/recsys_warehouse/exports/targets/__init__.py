"""One `ExportTarget` for each kind of destination."""

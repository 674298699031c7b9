"""Reads a source into typed rows. It stores nothing: that is the job of `lake`.

sources           lists and fetches: directories, archives, HTTP, object storage, databases
readers           bytes to tables: CSV, Parquet, JSON, workbooks
schema_inference  which table each file holds, its joins, and the role of each column
parsing           text to typed values; a bad row is rejected with its cause
vocabulary        the words of headers, file names, event types and statuses
"""

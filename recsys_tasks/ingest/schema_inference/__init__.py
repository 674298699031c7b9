"""Decides what each file of a source holds, or asks. `inference.infer_mapping` is the entry point.

1. `table_profile` and `column_profile` measure a sample of each table.
2. `references` finds the foreign keys between the tables.
3. `reading_builder` reads each table as the events, with the tables that it references.
4. `confidence` rates those readings, `selection` chooses, and `checks` tests the choice.
5. `attribute_tables` finds the tables of items, users and tags.
6. `mapping` holds the result, and `transforms` applies it to the rows.
"""

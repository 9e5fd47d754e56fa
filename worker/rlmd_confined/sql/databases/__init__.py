"""Reading an operator's database. There is a module for each dialect.

Each has `connect`, `read`, its driver's `Error`, the `reason` in one, and two queries. `DERIVED`
gives the schema, table and name of each column that is calculated from others, as a view's are.
`CATALOG` gives a row for each column, in order: its schema and table, whether the table needs no
schema, the table's comment, the column, its type and comment, whether it is in the primary key,
and the column that it refers to.
"""

"""Convert between Python values and typed columns, without loss.

On its way to a Parquet file, a value is copied as plain types (`capture`) and checked against any declared schema
(`schema`). Its column's type is inferred (`column_types`), and the column becomes an Arrow array (`to_arrow`,
`tables`). `from_arrow` goes the other way. A column that is an Arrow array already has its type inferred by
`array_kinds`, and changed by `casting`.
"""

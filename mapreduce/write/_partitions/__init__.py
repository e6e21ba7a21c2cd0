"""Replace some partitions of a table and keep the others, for `write.table(..., overwrite="partitions")`.

The job looks at the table three times, each time under its lock, and never at more than it must: the names of the
folders, the partitions that it replaces, and one kept part, whose schema stands for that of all.

1. Before any work, it checks the table's format and its `partition_by`.
2. Once the rows are staged, it fits their columns to the kept schema, so that the write stage makes parts that have it.
3. At the commit, it lists the files to remove. If another job has given the table a schema since step 2, it rewrites
   its own parts to have that one.

`publisher.py` takes these steps. `layout.py` finds the folders and files, and `kept_schema.py` is the interface to the
schema of each format.
"""

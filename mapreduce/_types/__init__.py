"""Python values that have a form of their own in files and arguments: columns, folders, fine times, sizes."""

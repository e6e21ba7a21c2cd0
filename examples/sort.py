"""Sort lines by their first ten characters, into sorted/part-*:  python sort.py FILE..."""

import sys

from mapreduce import Dataset, write

Dataset(sys.argv[1:]).sort(lambda line: line[:10]).write(write.lines("sorted"))

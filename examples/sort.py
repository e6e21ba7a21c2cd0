"""Sort lines by their first ten characters, into sorted/part-*:  python sort.py FILE..."""

from mapreduce import emit, run, write


def by_prefix(line):
    emit(line[:10], line)


def keep(prefix, lines):
    for line in lines:
        emit(prefix, line)


run(by_prefix, keep, partitioner="range", output=write.lines("sorted"))

"""List the files that hold each word:  python inverted_index.py FILE..."""

from itertools import groupby

from mapreduce import emit_keys, run


def words(path, line):
    emit_keys(set(line.split()), path)


def postings(word, paths):
    return [path for path, _ in groupby(paths)]  # values come in input order, so repeats are adjacent


for word, paths in run(words, postings):
    print(word, *paths)

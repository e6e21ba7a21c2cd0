"""Count words:  python wordcount.py FILE..."""

from mapreduce import emit, run


def words(line):
    for word in line.split():
        emit(word, 1)


for word, n in run(words, sum):
    print(word, n)

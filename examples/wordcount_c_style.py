"""Count words as with the OSTEP project's MR_Run:  python wordcount_c_style.py FILE..."""

from mapreduce import emit, hash_partition, run


def Map(line):
    for token in line.split():
        emit(token, 1)


def Reduce(key, get_next, partition_number):
    count = 0
    while get_next(key, partition_number) is not None:
        count += 1
    print(key, count)


run(Map, Reduce, 20, 20, hash_partition)

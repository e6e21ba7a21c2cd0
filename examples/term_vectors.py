"""Find the commonest words of each host:  python term_vectors.py PAGES.jsonl..."""

import sys
from collections import Counter
from urllib.parse import urlsplit

from mapreduce import read, run


def terms(page):
    yield urlsplit(page["url"]).hostname, Counter(page["text"].lower().split())


def add(host, vectors):
    total = Counter()
    for vector in vectors:
        total.update(vector)
    return total


def commonest(host, vectors):
    return add(host, vectors).most_common(2)


for host, vector in run(terms, commonest, combine=add, inputs=read.jsonl(sys.argv[1:])):
    print(host, vector)

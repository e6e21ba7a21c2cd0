"""Rank pages, as a chain of jobs:  python pagerank.py PAGES.jsonl..."""

import sys

from mapreduce import count, emit, emit_keys, read, run

DAMPING, ROUNDS = 0.85, 20


def load(page):
    emit(page["url"], page["links"])
    emit_keys(page["links"], [])  # a page that is only linked to gets a rank too


def start(url, link_lists):
    links = [link for links in link_lists for link in links]
    count("pages")
    count("dead ends", not links)
    return 1.0, links


def share(url, page):
    rank, links = page
    emit(url, links)
    for link in links:
        emit(link, rank / len(links))


def gather(url, values):
    received, links = stranded / total, []
    for value in values:
        if isinstance(value, list):
            links = value
        else:
            received += value
    rank = 1 - DAMPING + DAMPING * received
    count("dead ends", 0 if links else rank)
    return rank, links


pages = run(load, start, inputs=read.jsonl(sys.argv[1:]))
total = pages.counters["pages"]
for _ in range(ROUNDS):
    stranded = pages.counters["dead ends"]  # rank with no link to follow goes to every page
    pages = run(share, gather, inputs=pages)
for url, (rank, _) in pages:
    print(url, f"{rank / total:.3f}")

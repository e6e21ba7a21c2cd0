"""Runs PageRank as a loop or as a chain of jobs:  rounds.py loop|pool|cold INPUT OUTPUT ROUNDS"""

import os
import sys
from collections import defaultdict
from contextlib import nullcontext


def loop(path, rounds):
    links = defaultdict(list)
    with open(path) as file:
        for line in file:
            page, target = map(int, line.split())
            links[page].append(target)
    ranks = dict.fromkeys(links, 1.0)
    for _ in range(rounds):
        received = dict.fromkeys(links, 0.0)
        for page, targets in links.items():
            for target in targets:
                received[target] += ranks[page] / len(targets)
        ranks = {page: 0.15 + 0.85 * share for page, share in received.items()}
    return ranks


def chain(path, rounds, warm):
    from mapreduce import Pool, emit, emit_keys, run

    def link(line):
        page, target = line.split()
        emit(int(page), int(target))

    def share(page, state):
        rank, targets = state
        emit(page, targets)
        emit_keys(targets, rank / len(targets))

    def gather(page, values):
        received = 0.0
        for value in values:
            if type(value) is list:
                targets = value
            else:
                received += value
        return 0.15 + 0.85 * received, targets

    with Pool(2) if warm else nullcontext("processes") as backend:
        pages = run(link, lambda page, targets: (1.0, list(targets)), 2, inputs=path, backend=backend)
        for _ in range(rounds):
            pages = run(share, gather, 2, inputs=pages, backend=backend)
    return {page: rank for page, (rank, _) in pages}


how, path, out, rounds = sys.argv[1:]
ranks = loop(path, int(rounds)) if how == "loop" else chain(path, int(rounds), warm=how == "pool")
os.makedirs(out)
with open(f"{out}/part-00000", "w") as file:
    file.writelines(f"{page}\t{rank:.6g}\n" for page, rank in ranks.items())

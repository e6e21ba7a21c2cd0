"""List the pages that link to each page:  python reverse_links.py PAGES.jsonl..."""

import sys

from mapreduce import emit_keys, read, run


def links(page):
    emit_keys(set(page["links"]), page["url"])


for target, sources in run(links, lambda target, sources: list(sources), inputs=read.jsonl(sys.argv[1:])):
    print(target, *sources)

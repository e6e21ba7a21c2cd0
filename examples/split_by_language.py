"""Split documents by language, into files of at most SIZE:  python split_by_language.py SIZE DOCS.jsonl...

Documents that have no language or fewer than three words go to dropped.jsonl.
"""

import sys

from mapreduce import Dataset, read, write, write_all


def is_usable(document):
    return document.get("lang") and len(document.get("text", "").split()) >= 3


documents = Dataset(read.jsonl(sys.argv[2:]))
kept = documents.filter(is_usable)
dropped = documents.filter(lambda document: not is_usable(document))

by_language = write.table("corpus", "jsonl", partition_by="lang", part_size=sys.argv[1])
write_all([(kept, by_language), (dropped, "dropped.jsonl")])

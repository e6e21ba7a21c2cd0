"""Split JSON Lines documents by language, and keep the dropped ones:  split_by_language.py SIZE FILE..."""

import sys

from mapreduce import emit, emit_to, read, run, write


def choose(document):
    if document.get("lang") and len(document.get("text", "").split()) >= 3:
        emit(None, document)
    else:
        emit_to("dropped", None, document)


by_language = write.table("corpus", "jsonl", partition_by="lang", part_size=sys.argv[1])
run(choose, inputs=read.jsonl(sys.argv[2:]), output=by_language, side_outputs={"dropped": "dropped.jsonl"})

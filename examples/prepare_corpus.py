"""Filter, deduplicate, tokenize and shuffle a corpus:  python prepare_corpus.py TOKENIZER.json DOCS.jsonl..."""

import sys
from hashlib import sha256

from tokenizers import Tokenizer

from mapreduce import Dataset, context, read, write


def fingerprint(document):
    """Hash the text, ignoring differences of case and spacing."""
    return sha256(" ".join(document["text"].lower().split()).encode()).digest()


def tokenize(documents):
    encodings = context().state.encode_batch([document["text"] for document in documents])
    return [{"id": document["id"], "tokens": tokens.ids} for document, tokens in zip(documents, encodings, strict=True)]


(
    Dataset(read.jsonl(sys.argv[2:]), setup=lambda: Tokenizer.from_file(sys.argv[1]))
    .filter(lambda document: len(document["text"].split()) >= 3)
    .distinct(fingerprint)
    .map_batches(tokenize, 1000)
    .shuffle(seed=0)
    .write(write.table("tokens", "parquet", part_size="256MB"))
)

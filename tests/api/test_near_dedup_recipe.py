"""The near-dedup recipe, as docs/recipes.md prints it, finds the clusters that a sequential union-find does."""

import json
import random
import re
from itertools import count

import pytest
from support import ROOT

from mapreduce import read

pytestmark = pytest.mark.slow

# Appended to the recipe, so that the reference links documents by the same bands.
SAVE_BANDS_AND_DUPLICATES = """
import json
with open("found.json", "w") as file:
    json.dump([[[doc["id"], list(map(repr, bands(doc["text"])))] for doc in docs], list(duplicates)], file)
"""


def run_recipe(texts, script):
    """Run the recipe on a dict of ids and texts. Return the bands by id, the duplicates' clusters, and the kept ids."""
    section = (ROOT / "docs/recipes.md").read_text().split("## Near-dedup with MinHash\n")[1]
    recipe = re.search(r"```python\n(.*?)```", section, re.S)[1]
    lines = [json.dumps({"id": id, "text": text}) + "\n" for id, text in texts.items()]
    (script.directory / "docs.jsonl").write_text("".join(lines))
    script.output(recipe + SAVE_BANDS_AND_DUPLICATES)
    bands, duplicates = json.loads((script.directory / "found.json").read_text())
    kept = [doc["id"] for doc in read.jsonl(script.directory / "deduplicated.jsonl")]
    return dict(bands), [(row["id"], row["duplicate_of"]) for row in duplicates], kept


def union_find(bands):
    """Return the lowest id in the connected component of each document."""
    parent = {id: id for id in bands}
    first_with_band = {}

    def root(id):
        while parent[id] != id:
            id = parent[id]
        return id

    for id, its_bands in bands.items():
        for band in its_bands:
            low, high = sorted([root(id), root(first_with_band.setdefault(band, id))])
            parent[high] = low
    return {id: root(id) for id in bands}


def corpus(rng):
    """Return texts in the order of their ids: chains, copies, unrelated texts, and last of all the bridges."""
    new_words = (f"w{n}" for n in count())

    def chain(length):
        """Each text has 100 words, and drops the first 15 of the text before it."""
        words = [next(new_words) for _ in range(100 + 15 * length)]
        return [" ".join(words[15 * n : 15 * n + 100]) for n in range(length)]

    texts, bridges = [], []
    for _ in range(60):
        a, c, b = chain(3)
        texts += [a, b]
        bridges.append(c)
    for length in (1, 1, 1, 2, 5, 20, 150):
        texts += chain(length)
    texts += chain(1) * 30 + ["", "", "two words", "Two  words", "other words"]
    rng.shuffle(texts)
    return chain(40) + texts + chain(40)[::-1] + bridges


def test_the_clusters_are_the_connected_components(script):
    rng = random.Random(0)
    texts = list(enumerate(corpus(rng)))
    rng.shuffle(texts)
    bands, duplicates, kept = run_recipe(dict(texts), script)

    lowest = union_find(bands)
    assert sorted(duplicates) == sorted((id, root) for id, root in lowest.items() if id != root)
    assert kept == sorted(set(lowest.values()))

    # The corpus must have duplicates that are connected to their cluster only through a later document.
    seen, bridged = set(), []
    for id in sorted(bands):
        if lowest[id] != id and seen.isdisjoint(bands[id]):
            bridged.append(id)
        seen.update(bands[id])
    assert len(bridged) > 30


def test_a_corpus_without_duplicates_is_kept_whole(script):
    _, duplicates, kept = run_recipe({"b": "one text of some words", "a": "nothing like the other"}, script)
    assert (duplicates, kept) == ([], ["a", "b"])

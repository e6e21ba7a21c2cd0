"""The suite `again`: time a job whose map dominates, over 100 files, with a cache and without."""

import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

from measure import medians, ordered_digest, ours


def main(bench):
    source = bench.input("docs.jsonl")
    lines = source.read_bytes().splitlines(keepends=True)
    files = bench.size(100, tiny=4)
    runs = defaultdict(list)
    with tempfile.TemporaryDirectory(dir=source.parent) as directory:
        inputs = Path(directory, "in")
        out = Path(directory, "out")
        cache = Path(directory, "cache")
        extra_file = inputs / f"{files // 2:03}a"

        def timed(name, job, *settings):
            """Run a job as a whole process, note its figures under `name`, and return a digest of its answer."""
            runs[name].append(bench.time_once(ours(job, *settings), inputs, out))
            return ordered_digest(out)

        inputs.mkdir()
        for number in range(files):
            (inputs / f"{number:03}").write_bytes(b"".join(lines[number :: files + 1]))
        for _ in range(bench.repeats):
            shutil.rmtree(cache, ignore_errors=True)
            answer = timed("no cache", "minhash")
            assert timed("first run", "minhash", f"cache={cache}") == answer
            assert timed("unchanged", "minhash", f"cache={cache}") == answer
            timed("another reduce", "minhash-max", f"cache={cache}")
            extra_file.write_bytes(b"".join(lines[files :: files + 1]))
            assert timed("one more file", "minhash", f"cache={cache}") == timed("check", "minhash")
            extra_file.unlink()
    del runs["check"]
    first_seconds = medians(runs["first run"]).seconds
    for name in runs:
        figures = medians(runs[name])
        share = figures.seconds / first_seconds
        print(f"{name:<16}{figures.seconds:>7.2f} s{share:>8.1%}{figures.tasks_run:>5.0f} tasks ran")

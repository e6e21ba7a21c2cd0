"""Two jobs commit to the same outputs, with the first one held or killed before each of its file operations."""

import json

import pytest

RACES = """
    import itertools, json, os, re, shutil, sys
    from pathlib import Path
    from interruptions import Racer
    from mapreduce import StorageError, emit, emit_to, read, run, write
    from mapreduce._os.cleanup import scratch

    overwrite, is_killed = "overwrite" in sys.argv, "kill" in sys.argv
    os.fsync = lambda descriptor: None

    def job(word):
        def mapper(item):
            emit(None, word)
            emit_to("file", None, word)
            emit_to("directory", None, word)

        sides = {
            "file": write.table("place/a.jsonl", overwrite=overwrite),
            "directory": write.lines("place/z", overwrite=overwrite),
        }
        output = write.lines("place/out", overwrite=overwrite)
        items = read.items(range(2 if word == "first" else 1))
        run(mapper, inputs=items, output=output, side_outputs=sides, backend="inline")

    def status_of(word):
        try:
            job(word)
        except StorageError as error:
            return 1 if "`overwrite`" in str(error) else 2

    def words():
        paths = [Path("place/a.jsonl"), *Path("place").glob("[oz]*/part-*")]
        return re.findall("first|second|old", "".join(path.read_text() for path in paths))

    job("old")  # which also loads all modules, so that they add no steps
    outcomes, was_blocked = [], False
    for steps in itertools.count():
        shutil.rmtree("place")
        os.mkdir("place")
        if overwrite:
            job("old")
        second = Racer(lambda: status_of("second"), 0)
        assert second.wait() == "held"  # it has passed its first checks, and is about to commit
        first = Racer(lambda: status_of("first"), steps)
        is_held = first.wait() == "held"
        second.release()
        was_blocked |= second.wait() == "blocked"
        if is_held:
            first.release(kill=is_killed)
        statuses = first.end(), second.end()
        if is_killed:
            scratch._UNLOCKED_GRACE = -1
            for directory in ("place", "place/out", "place/z", os.environ["TMPDIR"]):
                scratch.sweep(directory, reachable=directory)
        assert words() in (["first"] * 6, ["second"] * 3), (steps, words())
        assert not list(Path("place").rglob("[._][!S]*")) and len(list(Path("place").glob("*/_SUCCESS"))) == 2, steps
        if [*statuses, words()[0]] not in outcomes:
            outcomes.append([*statuses, words()[0]])
        if not is_held:
            break
    print(json.dumps([outcomes, was_blocked]))
"""

SUCCEEDED, REFUSED, KILLED = 0, 1, -9


@pytest.mark.slow
def test_the_outputs_are_those_of_the_one_job_that_succeeded(script):
    outcomes, was_blocked = json.loads(script.output(RACES))
    assert outcomes == [[REFUSED, SUCCEEDED, "second"], [SUCCEEDED, REFUSED, "first"]] and was_blocked


@pytest.mark.slow
def test_a_job_that_overwrites_waits_for_its_turn(script):
    outcomes, was_blocked = json.loads(script.output(RACES, "overwrite"))
    assert outcomes == [[SUCCEEDED, SUCCEEDED, "first"], [SUCCEEDED, SUCCEEDED, "second"]] and was_blocked


@pytest.mark.slow
def test_a_killed_jobs_commit_counts_whole_or_not_at_all(script):
    outcomes, _ = json.loads(script.output(RACES, "kill"))
    assert outcomes == [[KILLED, SUCCEEDED, "second"], [KILLED, REFUSED, "first"], [SUCCEEDED, REFUSED, "first"]]

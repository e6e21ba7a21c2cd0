"""A job that replaces partitions is killed, or held while another commits, before each of its file operations."""

import json

import pytest
from partitioned_tables import day, files_in, rows_of, update

from mapreduce import StorageError
from mapreduce._commit import journal, recovery
from mapreduce._fs import remote
from mapreduce.read import _listing
from mapreduce.write import _publish

KILLS = """
    import itertools, json, os, shutil, sys
    from pathlib import Path
    from interruptions import is_killed
    from mapreduce import InputError, emit, emit_to, read, run, write
    from mapreduce._os.cleanup import scratch
    from mapreduce.read import _listing

    _listing._PATIENCE, scratch._UNLOCKED_GRACE = 0, -1
    os.fsync = lambda descriptor: sys.audit("os.fsync")

    def table():
        return write.table("place/table", "csv", partition_by=("m", "d"), overwrite="partitions")

    def job(word, folders):
        def to_both(folder):
            emit(None, {"m": folder[0], "d": folder[1], "word": word})
            emit_to("log", None, word)

        log = write.table("place/log.jsonl", overwrite=True)
        run(to_both, inputs=read.items(folders), output=table(), side_outputs={"log": log}, backend="inline")

    def copy(row):
        emit(None, {"m": 4, "d": 1, "word": row["word"]})

    def words(pattern):
        try:
            return [row["word"] for row in read.csv(f"place/table{pattern}")]
        except InputError as error:
            assert "no such file" in str(error) or "no file" in str(error), error
            return []

    def state():
        '''Return the table's words, once the table, a glob of it and its folders are seen to agree.'''
        by_folder = [word for folder in ("m=1", "m=2/d=1", "m=3") for word in words(f"/{folder}")]
        assert words("") == words("/m=*/*/*.csv") == by_folder
        if Path("place/table/_SUCCESS").exists():  # other tools, which know no commits, then see a whole table
            plain = [row["word"] for path in sorted(Path("place/table").glob("m=*/*/[!.]*")) for row in read.csv(path)]
            assert plain in (old, new)
        return by_folder

    # Another tool's table: one folder is kept, one has two spellings, and one has a part with a new part's name.
    for name in ("m=1/d=1/a.csv", "m=1/d=2/a.csv", "m=1/d=02/b.csv", "m=2/d=1/part-00000.csv", "m=1/d=2/.a.csv.crc"):
        Path("start/table", name).parent.mkdir(parents=True, exist_ok=True)
        Path("start/table", name).write_text("word\\nold\\n")
    old, new = ["old"] * 4, ["old", "new", "new", "new"]

    seen = []
    for number in itertools.count():
        shutil.rmtree("place", ignore_errors=True)
        shutil.copytree("start", "place")
        was_killed = is_killed(lambda: job("new", [(1, 2), (2, 1), (3, 1)]), number)
        after_kill = state()

        # The next job reads the table too, and adds a row for each one that it reads.
        run(copy, inputs=read.csv("place/table"), output=table(), backend="inline")
        copied = words("/m=4")
        shutil.rmtree("place/table/m=4")
        after_next = state()
        assert copied == after_next
        assert not [*Path("place").rglob(".mapreduce-*"), *Path("place").rglob("_PUBLISHING")], number
        assert Path("place/log.jsonl").exists() == (after_next == new)
        seen.append([{str(old): "old", str(new): "new"}[str(found)] for found in (after_kill, after_next)])
        if not was_killed:
            break
    print(json.dumps([[states for states, _ in itertools.groupby(seen)], number]))
"""


@pytest.mark.slow
def test_a_kill_before_each_file_operation(script):
    """Readers see the old table or the new one. The next job finishes a commit once it is decided, for all outputs."""
    states, steps = json.loads(script.output(KILLS))
    assert states == [["old", "old"], ["old", "new"], ["new", "new"]] and steps > 30


RACES = """
    import itertools, json, os, shutil, sys
    from pathlib import Path
    from interruptions import Racer
    from partitioned_tables import rows_of, update

    os.fsync = lambda descriptor: None

    def racer(rows, steps):
        return Racer(lambda: update("place/table", rows, "csv").close(), steps)

    update("place/table", [{"day": "kept", "job": "old"}], "csv")
    update("place/table", [{"day": "kept", "job": "old"}], "csv")  # which loads all modules, so that they add no steps
    if "exists" not in sys.argv:
        shutil.rmtree("place/table")
    os.rename("place", "start")
    outcomes, was_blocked = [], False
    for steps in itertools.count():
        shutil.rmtree("place", ignore_errors=True)
        shutil.copytree("start", "place")
        second = racer([{"job": "second", "day": name} for name in ("b", "both")], 0)
        assert second.wait() == "held"  # it has written its parts, and is about to commit
        first = racer([{"day": name, "job": "first"} for name in ("a", "both", "both")], steps)
        is_held = first.wait() == "held"
        second.release()
        was_blocked |= second.wait() == "blocked"
        if is_held:
            first.release()
        assert first.end() == second.end() == 0
        assert len({path.read_text().split()[0] for path in Path("place/table").glob("*/part-*")}) == 1
        assert not list(Path("place").rglob("[._][!S]*")), steps
        outcomes.append(" ".join(f"{row['day']}:{row['job']}" for row in rows_of("place/table", "csv")))
        if not is_held:
            break
    print(json.dumps([[outcome for outcome, _ in itertools.groupby(outcomes)], was_blocked]))
"""


@pytest.mark.parametrize(("start", "kept"), [("exists", " kept:old"), ("none", "")])
@pytest.mark.slow
def test_two_jobs_at_once_both_succeed(script, start, kept):
    """Each one's own partition is there, and the one that they share has the rows of the last to commit."""
    outcomes, was_blocked = json.loads(script.output(RACES, start))
    shared = ["both:first both:first", "both:second"]
    assert outcomes == [f"a:first b:second {rows}{kept}" for rows in shared] and was_blocked


@pytest.mark.parametrize("step", [1, 4])
@pytest.mark.slow
def test_a_store_that_is_lost_during_an_update(bucket, s3, monkeypatch, step):
    def failing(method):
        def call(store, location, *rest):
            if armed and (armed.append(1) or len(armed) > step + 1):
                raise OSError("the network is down")
            return method(store, location, *rest)

        return call

    armed, table = [], f"{bucket}/table"
    for name in ("mon", "tue"):
        s3.pipe_file(f"{table}/day={name}/data_0.csv", b"amount\nold\n")
    with pytest.raises(StorageError, match="network is down"), monkeypatch.context() as patch:
        for name in ("move", "delete", "put"):
            patch.setattr(remote.RemoteStore, name, failing(getattr(remote.RemoteStore, name)))
        patch.setattr(_publish, "publish", lambda parts, publish=_publish.publish: armed.append(1) or publish(parts))
        update(table, day("tue", "new") + day("wed", "new"), "csv")
    expected = day("mon", "old") + day("tue", "new") + day("wed", "new")
    monkeypatch.setattr(_listing, "_PATIENCE", 0)
    assert rows_of(table, "csv") == expected
    update(table, day("zed", "next"), "csv")
    assert rows_of(table, "csv") == expected + day("zed", "next")
    assert not s3.exists(f"{table}/_PUBLISHING")


STAGING = ".mapreduce-staging-" + "a" * 16


def test_a_commit_that_release_0_2_left_half_done_is_read_and_finished(file, tmp_path, monkeypatch):
    text = "day,amount\n{},new\n".format
    parts = {f"day={name}/part-00000.csv": [name, len(text(name))] for name in ("mon", "tue")}
    file(json.dumps({"staging": STAGING, "parts": parts, "obsolete": ["day=sun/part-00000.csv"]}), "table/_PUBLISHING")
    file(text("mon"), "table/day=mon/part-00000.csv"), file(text("tue"), f"table/{STAGING}/tue")
    for name in ("sun", "tue"):
        file(f"day,amount\n{name},old\n", f"table/day={name}/part-00000.csv")
    monkeypatch.setattr(_listing, "_PATIENCE", 0)
    assert rows_of(tmp_path / "table", "csv") == day("mon", "new") + day("tue", "new")
    update(tmp_path / "table", day("wed", "next"), "csv")
    assert rows_of(tmp_path / "table", "csv") == day("mon", "new") + day("tue", "new") + day("wed", "next")
    assert len(files_in(tmp_path / "table")) == 4


def test_a_lost_part_does_not_bring_advice_to_remove_the_table(file, tmp_path):
    fields = {"staging": STAGING, "parts": {"day=tue/part-00000.csv": ["gone", 1]}, "obsolete": []}
    marker = file(json.dumps(fields | {"keeps_other_parts": True}), "table/_PUBLISHING")
    with pytest.raises(StorageError, match=f"is lost; remove {marker}, and write the partitions"):
        update(tmp_path / "table", day("wed", "next"), "csv")


def test_a_killed_jobs_move_does_not_replace_a_later_commit(file, tmp_path):
    later = json.dumps({"staging": STAGING.replace("aa", "bb"), "parts": {}, "obsolete": []})
    move = journal.Move(file("{}", f"table/{STAGING}/list"), file(later, "table/_PUBLISHING"), "")
    journal.write(move.staging, [move])
    assert recovery.settle(move.staging)
    assert (tmp_path / "table/_PUBLISHING").read_text() == later

"""Two jobs commit to the same outputs, with the first one held or killed before each of its file operations."""

import json

import pytest

RACES = """
    import fcntl, itertools, json, os, re, shutil, stat, sys
    from pathlib import Path
    from mapreduce import StorageError, emit, emit_to, read, run, write
    from mapreduce._os.cleanup import janitor, scratch
    from mapreduce.write import _publish
    from support import die

    overwrite, is_killed = "overwrite" in sys.argv, "kill" in sys.argv
    janitor.Janitor._tell = lambda *given: None  # so that a killed job's commit stays as it is
    os.fsync = lambda descriptor: None
    real_publish, real_flock = _publish.publish, fcntl.flock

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

    class Racer:
        '''A job in a process of its own, which reports when it is held or blocked.'''

        def __init__(self, word, steps):
            (self.news, self.tell), (self.gate, self.opener) = os.pipe(), os.pipe()
            self.word, self.steps, self.pid = word, steps, os.fork()
            if not self.pid:
                _publish.publish, fcntl.flock = self.publish, self.flock_as_on_nfs
                try:
                    job(word)
                except StorageError as error:
                    os._exit(1 if "`overwrite`" in str(error) else 2)
                os._exit(0)
            os.close(self.tell), os.close(self.gate)

        def publish(self, publishers):
            sys.addaudithook(self.step)
            return real_publish(publishers)

        def step(self, event, arguments):
            if event == "open" or event.startswith(("os.", "shutil.", "fcntl.")):
                self.steps -= 1
                if self.steps == -1:
                    os.write(self.tell, b"h")
                    if os.read(self.gate, 1) == b"k":
                        die()

        def flock_as_on_nfs(self, descriptor, operation):
            if stat.S_ISDIR(os.fstat(descriptor).st_mode):
                return  # another host would not see this lock
            assert fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
            try:
                real_flock(descriptor, operation | fcntl.LOCK_NB)
            except BlockingIOError:
                if not operation & fcntl.LOCK_NB:
                    os.write(self.tell, b"b")
                real_flock(descriptor, operation)

        def wait(self):
            return os.read(self.news, 1)  # nothing, once it has ended

        def end(self):
            status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            os.close(self.news), os.close(self.opener)
            return status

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
        second = Racer("second", 0)
        assert second.wait() == b"h"  # it has passed its first checks, and is about to commit
        first = Racer("first", steps)
        is_held = first.wait() == b"h"
        os.write(second.opener, b"g")
        was_blocked |= second.wait() == b"b"
        if is_held:
            os.write(first.opener, b"k" if is_killed else b"g")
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

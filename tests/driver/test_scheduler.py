"""The scheduler alone: no process, file or clock."""

from itertools import takewhile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mapreduce import StorageError, TaskError, WorkerLostError
from mapreduce._driver.scheduler import Scheduler
from mapreduce._plan.job import Policy
from mapreduce._plan.messages import (
    Accept,
    Attempt,
    Capacity,
    Failed,
    Finished,
    Lost,
    Progress,
    Revoke,
    StartAttempt,
    Started,
    StopAttempt,
    Tick,
)
from mapreduce._plan.outcomes import MapPayload, Outcome, Skipped
from mapreduce._plan.stages import Stage


class World:
    """Carries out commands, and checks what must always hold."""

    def __init__(self, *sizes, slots=2, **policy):
        """The stages are a map, a reduce and a third, of so many tasks each."""
        self.stages = [Stage(name, size) for name, size in zip(("map", "reduce", "third"), sizes, strict=False) if size]
        self.scheduler = Scheduler(Policy(**policy))
        for stage in self.stages:
            self.scheduler.extend(stage, {})
        self.slots = slots
        self.running, self.ended, self.accepted = {}, [], {}
        self.now = 0.0
        self.send(Capacity(slots))

    def before(self, name):
        return list(takewhile(lambda stage: stage.name != name, self.stages))

    def accepted_before(self, name):
        return [self.accepted.get((stage.name, n)) for stage in self.before(name) for n in range(stage.tasks)]

    def send(self, event):
        if isinstance(event, Finished | Failed | Lost) and event.attempt in self.running:
            read = self.running.pop(event.attempt)
            self.ended.append(event.attempt)
        commands = self.scheduler.handle(event)
        for command in commands:
            match command:
                case StartAttempt(attempt):
                    assert attempt not in self.running and attempt not in self.ended
                    assert attempt.key not in self.accepted
                    assert len(self.running) < self.slots
                    assert sum(other.key == attempt.key for other in self.running) < 2
                    assert all(self.accepted_before(attempt.stage))
                    self.running[attempt] = self.accepted_before(attempt.stage)
                case StopAttempt(attempt):
                    del self.running[attempt]
                    self.ended.append(attempt)
                case Accept(attempt):
                    assert attempt == event.attempt and attempt.key not in self.accepted
                    self.accepted[attempt.key] = attempt, read
                case Revoke(stage, task):
                    del self.accepted[stage, task]
        assert self.running or self.scheduler.stage in ("done", "failed"), "it would wait for ever"
        return commands

    def wait(self, seconds):
        self.now += seconds
        return self.send(Tick(self.now))

    def finish_all(self):
        while self.running:
            self.send(Finished(next(iter(self.running)), Outcome()))


@settings(max_examples=400)
@given(st.data())
def test_any_order_of_events_ends_with_one_attempt_of_each_task(data):
    def draw(*choices):
        return data.draw(st.sampled_from(choices))

    allowed = draw(0, 2)
    policy = {"max_attempts": draw(1, 3, 99), "task_timeout": draw(None, 5), "backup_after": draw(None, 2)}
    world = World(draw(1, 2, 5), draw(0, 1, 3), draw(0, 2), slots=draw(1, 2, 4), skip_bad_records=allowed, **policy)
    for _ in range(draw(5, 60)):
        if not world.running:
            break
        attempt = draw(*world.running, *world.ended[-2:])
        is_map = attempt.stage == "map"
        skipped = (Skipped(None, None, "", ""),) * draw(0, 0, bool(allowed and is_map))
        damaged = () if is_map else (draw(*range(world.before(attempt.stage)[-1].tasks)),)
        match draw("start", "finish", "finish", "retry", "damage", "lose", "wait", "resize"):
            case "start":
                world.send(Started(attempt, "worker"))
            case "finish":
                world.send(Finished(attempt, Outcome(MapPayload(skipped=skipped))))
            case "retry":
                world.send(Failed(attempt, TaskError("again"), retry=True))
            case "damage":
                world.send(Failed(attempt, StorageError("damaged"), True, damaged))
            case "lose":
                world.send(Lost(attempt, "killed", draw(None, 0, 1) if allowed and is_map else None))
            case "wait":
                world.wait(draw(1, 3, 6))
            case "resize":
                world.slots = draw(1, 2, 4)
                world.send(Capacity(world.slots))
    world.finish_all()
    if world.scheduler.stage == "failed":
        assert policy["max_attempts"] < 99
    else:
        assert world.scheduler.stage == "done"
        assert len(world.accepted) == sum(stage.tasks for stage in world.stages)
        assert all(read == world.accepted_before(attempt.stage) for attempt, read in world.accepted.values())


def test_a_task_is_given_up_after_max_attempts():
    world = World(1, 1, max_attempts=3)
    for number in range(3):
        assert world.scheduler.stage == "map"
        world.send(Lost(Attempt("map", 0, number), "killed"))
    assert isinstance(world.scheduler.error, WorkerLostError)


def test_the_clock_starts_when_a_worker_takes_the_attempt():
    world, first = World(1, 0, task_timeout=5), Attempt("map", 0, 0)
    assert world.wait(60) == []
    world.send(Started(first, "worker"))
    assert world.wait(4) == []
    assert [type(command) for command in world.wait(2)] == [StopAttempt, StartAttempt]


def test_a_backup_waits_for_an_idle_worker_and_the_loser_is_stopped():
    world, slow = World(2, 0, backup_after=10), Attempt("map", 0, 0)
    world.send(Started(slow, "worker"))
    assert world.wait(11) == []
    world.send(Finished(Attempt("map", 1, 0), Outcome()))
    (backup,) = world.wait(0)
    accept, stop = world.send(Finished(backup.attempt, Outcome()))
    assert (accept.attempt, stop.attempt) == (Attempt("map", 0, 1), slow)
    assert world.send(Finished(slow, Outcome())) == []


def test_crashes_on_one_record_use_no_attempts():
    world = World(1, 0, max_attempts=1, skip_bad_records=2)
    for number, record in enumerate([3, 3, 8, 8]):
        (start,) = world.send(Lost(Attempt("map", 0, number), "killed", record))
    assert start.fatal_records == {3, 8}


def test_a_backup_that_knew_of_no_suspect_condemns_no_record():
    world = World(2, 0, backup_after=10, skip_bad_records=1, is_concurrent=True)
    world.send(Started(Attempt("map", 0, 0), "worker"))
    world.wait(11)
    world.send(Finished(Attempt("map", 1, 0), Outcome()))
    (backup,) = world.wait(0)
    world.send(Lost(Attempt("map", 0, 0), "killed", 3))
    (start,) = world.send(Lost(backup.attempt, "killed", 3))
    assert (start.suspects, start.fatal_records) == ((3,), frozenset())


@pytest.mark.parametrize(("step", "backups"), [(45, 0), (1, 1), (0, 1)], ids=["healthy", "slow", "stalled"])
def test_only_an_ailing_task_is_backed_up(step, backups):
    world, started = World(2, 0, backup_after=8), []
    for task in range(2):
        world.send(Started(Attempt("map", task, 0), "worker"))
    world.wait(5)
    world.send(Finished(Attempt("map", 1, 0), Outcome(size=100)))
    for second in range(1, 11):
        world.send(Progress(Attempt("map", 0, 0), 500 + step * second if step > 1 else 1 + step * second, 1000, 0, ""))
        started += world.wait(1)
    assert len(started) == backups

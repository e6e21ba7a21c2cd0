"""The scheduler of `imap` alone: no process, file or clock."""

import pickle
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from mapreduce import TaskError, WorkerLostError
from mapreduce._driver.items.scheduler import NO_LIMIT, ChunkStage, ItemScheduler
from mapreduce._plan.chunks import Calls, Raised
from mapreduce._plan.job import PerItem, Policy
from mapreduce._plan.messages import Capacity, Finished, Lost, Returned, StartAttempt, Started, StopAttempt, Tick
from mapreduce._plan.outcomes import ChunkReport, Outcome


class World:
    """Plays the coordinator, and workers whose function returns its item, which is also the item's index."""

    def __init__(self, items, workers=2, at_once=1, **policy):
        self.queue = ChunkStage(None, at_once, 0.05, streams=True)
        self.scheduler = ItemScheduler(Policy(**policy), PerItem(), self.queue)
        self.running = {}  # by attempt: the items that it keeps, and how many of them it has reported
        self.added = 0
        self.add(items)
        self.send(Capacity(workers))

    def add(self, count):
        items = range(self.added, self.added + count)
        self.added += count
        self.queue.add(Calls(items, list(items)))

    def send(self, event):
        if isinstance(event, Finished | Lost):
            del self.running[event.attempt]
        for command in self.scheduler.handle(event):
            if isinstance(command, StartAttempt):
                self.running[command.attempt] = self.queue.chunks[command.attempt.task].calls.arguments, 0
            elif isinstance(command, StopAttempt):
                del self.running[command.attempt]

    def report(self, attempt, done, kept, seconds=0.0):
        items, reported = self.running[attempt]
        self.running[attempt] = items[:kept], done
        return ChunkReport(range(reported, done), items[reported:done], kept, seconds)

    def finish(self, attempt, seconds_each=1e-4):
        count = len(self.running[attempt][0])
        self.send(Finished(attempt, Outcome(self.report(attempt, count, count, count * seconds_each))))

    def chunks(self):
        return [items for items, _ in self.running.values()]

    def delivered(self):
        deliveries = self.scheduler.deliveries
        return [pair for calls, report, _ in deliveries for pair in zip(calls.indexes, report.results, strict=True)]


@settings(max_examples=150)
@given(st.data())
def test_any_order_of_events_delivers_each_call_once(data):
    def draw(*choices):
        return data.draw(st.sampled_from(choices))

    world = World(draw(1, 30), draw(1, 3), draw(1, 4), max_attempts=draw(1, 3), task_timeout=5)
    now, has_failed = 0, False
    for _ in range(draw(5, 30)):
        action = draw("add", "limit", "start", "finish", "finish", "return", "drop", "lose", "wait")
        attempt = draw(*world.running) if world.running else None
        if action == "add":
            world.add(draw(1, 200))
        elif action == "limit":
            world.queue.limit = draw(0, 10, NO_LIMIT)
        elif action == "wait" or attempt is None:
            now, has_failed = now + draw(1, 6), True
            world.send(Tick(now))
        elif action == "start":
            world.send(Started(attempt, "worker"))
        elif action == "finish":
            world.finish(attempt)
        elif action == "lose":
            has_failed = True
            world.send(Lost(attempt, "killed", draw(None, 0, 1, 5)))
        else:
            items, reported = world.running[attempt]
            kept = data.draw(st.integers(reported, len(items)))
            report = world.report(attempt, data.draw(st.integers(reported, kept)), kept)
            if action == "return":
                world.send(Returned(attempt, report))
        in_hand = Counter(item for items, reported in world.running.values() for item in items[reported:])
        assert max((in_hand + Counter(dict(world.delivered()).keys())).values(), default=1) == 1
    world.queue.limit = NO_LIMIT
    world.send(Tick(now))
    while world.running:
        world.finish(next(iter(world.running)))
    assert not world.scheduler.has_work_before(NO_LIMIT) and world.queue.waiting == 0
    assert sorted(index for index, _ in world.delivered()) == list(range(world.added))
    assert all(result == index or (has_failed and type(result) is Raised) for index, result in world.delivered())


def test_chunks_grow_until_they_take_their_time():
    world, sizes = World(100_000, workers=1), []
    for _ in range(6):
        sizes.append(len(world.chunks()[0]))
        world.finish(next(iter(world.running)), seconds_each=2**-14)
    assert sizes == [1, 8, 64, 512, 819, 819]


def test_an_idle_worker_takes_over_what_a_slow_chunk_gives_back():
    world = World(2)
    for attempt in list(world.running):
        world.finish(attempt)
    world.add(16)
    world.send(Tick(0))
    slow = next(iter(world.running))
    while len(world.running) > 1:
        world.finish(list(world.running)[1])
    assert world.chunks() == [list(range(2, 10))]
    world.send(Returned(slow, world.report(slow, done=2, kept=3)))
    assert world.chunks() == [[2, 3, 4], [5]]


def test_concurrent_chunks_fill_each_worker_or_share_evenly():
    assert list(map(len, World(1000, at_once=10).chunks())) == [100, 100]
    assert list(map(len, World(150, at_once=10).chunks())) == [75, 75]
    assert list(map(len, World(12, at_once=10).chunks())) == [6, 6]


def test_only_the_call_that_crashes_uses_up_its_attempts():
    world, crashes_alone = World(5000, max_attempts=2), 0
    while world.running:
        attempt, (items, _) = next(iter(world.running.items()))
        if 3000 in items:
            crashes_alone += items == [3000]
            world.send(Lost(attempt, "it was killed"))
        else:
            world.finish(attempt)
    results = dict(world.delivered())
    error = pickle.loads(results.pop(3000).pickled)
    assert type(error) is WorkerLostError and str(error).startswith("item 3000 lost its worker (it was killed)")
    assert (crashes_alone, sorted(results.values())) == (2, [n for n in range(5000) if n != 3000])
    assert "leaves out earlier failures" in error.__notes__[0]


def test_the_timeout_is_for_one_call_and_not_its_chunk():
    world = World(2, workers=1, at_once=2, task_timeout=5, max_attempts=1)
    (attempt,) = world.running
    world.send(Started(attempt, "worker"))
    world.send(Tick(4))
    world.send(Returned(attempt, world.report(attempt, done=1, kept=2)._replace(oldest_call_seconds=1)))
    world.send(Tick(7))
    assert world.delivered() == [(0, 0)]
    world.send(Tick(8))
    error = pickle.loads(dict(world.delivered())[1].pickled)
    assert type(error) is TaskError and str(error).startswith("item 1 ran past task_timeout=5 s")

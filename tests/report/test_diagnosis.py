"""The report's opening, for histories that are made by hand, with no process and no real clock."""

import inspect
import itertools
import re
import typing

import pytest

from mapreduce import Dataset, agg, imap, read, run, write
from mapreduce._api.options import check_options
from mapreduce._dataset.arguments import run_arguments
from mapreduce._plan.job import PerItem
from mapreduce._plan.messages import READ, TIMED_OUT, Accept, Attempt, Finished, Lost, Started, StopAttempt
from mapreduce._plan.outcomes import HeavyKey, Outcome, ReducePayload
from mapreduce._plan.stages import make_plan
from mapreduce._report import page
from mapreduce._report.cures import CURES, Cause, cures_for
from mapreduce._report.diagnosis import diagnose, diagnose_pipeline
from mapreduce._report.facts import EntryPoint, Facts
from mapreduce._report.history import History
from mapreduce._report.status import PhaseStatus, Status
from mapreduce._worker.tasks.time_samples import SlowCall, TaskProfile, TimeSample
from mapreduce.read._splits import InputSplit, SliceSizes

MB = 1 << 20


def shard(path, weight=MB, **fields):
    return (InputSplit(0, path, path or "", 0, weight, weight, **fields),)


def spent(activity, seconds, name=""):
    return TimeSample(activity, name, "", 0, seconds)


def listed(key, values):
    return list(values)


class Story:
    """A job on the workers "A" and "B". Its attempts are told one by one, with their times."""

    def __init__(self, entry_point="run", traits=(), shards=None, per_item=None, workers=2, **options):
        self.now, self.end, self.accepted = 0.0, 0.0, {}
        self.shards = [shard(f"{number}.txt") for number in range(4)] if shards is None else shards
        checked = check_options(run_arguments({"n_reducers": 2} | options))
        job = checked.job._replace(per_item=per_item or PerItem() if entry_point == "imap" else None)
        plan = make_plan(job, self.shards, {}, checked.n_mappers, workers, memory=MB, backups=False)
        self.history = History(None, Facts(entry_point, frozenset(traits)), checked.shard_size, lambda: self.now)
        self.history.begin(job, plan, self.accepted, [])

    def start(self, stage, task, worker, start, end, number=0):
        attempt = Attempt(stage, task, number)
        self.now = start
        self.history.observe(Started(attempt, worker))
        self.now, self.end = end, max(self.end, end)
        return attempt

    def ran(self, stage, task, worker, start, end, samples=None, *, loading=0, emits=(), call=None, **outcome):
        attempt = self.start(stage, task, worker, start, end)
        samples = samples or [spent(stage if stage == "reduce" else "map", end - start - loading)]
        profile = TaskProfile(tuple(samples), end - start - loading, frozenset(emits), call)
        outcome = Outcome(**{"records": 1000} | outcome)
        self.history.observe(Finished(attempt, outcome, (profile,)))
        if stage != READ and self.history.facts.entry_point != "imap":
            self.history.observe(Accept(attempt, outcome))
            self.accepted[attempt.key] = outcome
        return self

    def mapped_evenly(self, seconds, samples=None, **details):
        """Have each worker run half of the maps. `samples` are those of each one."""
        for task in range(len(self.shards)):
            start = task // 2 * seconds
            self.ran("map", task, "AB"[task % 2], start, start + seconds, samples, **details)
        return self

    def reduced(self, partition, worker, seconds, values, keys=100, heaviest=("'k'", 1), bytes_each=9, **payload):
        payload = ReducePayload(keys, (HeavyKey(heaviest[1], int(bytes_each * heaviest[1]), heaviest[0]),), **payload)
        return self.ran(
            "reduce",
            partition,
            worker,
            0.2,
            0.2 + seconds,
            payload=payload,
            records=values,
            size=int(bytes_each * values),
        )

    def status(self, phase="done", seconds=None):
        return Status(phase, PhaseStatus(items_done=7), PhaseStatus(seconds=self.end - 0.2), seconds or self.end)

    def told(self, phase="done", seconds=None):
        """Return the opening, as a finding and its advice for each paragraph."""
        self.history.close()
        return [tuple(paragraph) for paragraph in diagnose(self.history, self.status(phase, seconds))]


# Idle workers in `run` and `Dataset`.


def with_a_slow_map(story, **outcome):
    story.ran("map", 0, "A", 0, 9, **outcome)
    for task in range(1, len(story.shards)):
        story.ran("map", task, "B", task - 1, task)
    return story


@pytest.mark.parametrize("entry_point", ["run", "Dataset"])
def test_a_slow_shard(entry_point):
    assert with_a_slow_map(Story(entry_point)).told() == [
        (
            "Worker B was idle for 6 s. One shard took 9 s, far longer than the others. It has 1.0 MB of 0.txt.",
            "Set `shard_size` well below that size, so that more workers share those records.",
        )
    ]


def test_the_slowest_line_follows_an_imbalance():
    story = with_a_slow_map(Story(), samples=[TimeSample("map", "f.<locals>.<lambda>", "/no/such/job.py", 3, 9)])
    assert story.told()[1:] == [
        ("Your own code took about 75% of workers' time. The slowest line is in a lambda (job.py, line 3).", "")
    ]


def test_a_shard_size_that_is_set_is_to_be_lowered():
    [(_, advice)] = with_a_slow_map(Story(traits=["shard_size"], shard_size=MB)).told()
    assert advice.startswith("Lower `shard_size`")


def test_one_slow_record_is_not_cured_by_smaller_shards():
    assert with_a_slow_map(Story(), records=1).told() == [
        (
            "Worker B was idle for 6 s. One record, from 0.txt, took 9 s.",
            "Workers cannot share a record, so split its work into several records.",
        )
    ]


def test_a_file_that_cannot_be_split():
    shards = [shard("https://me:secret@host/big.parquet", 9 * MB), shard("small.parquet")]
    [(finding, advice)] = with_a_slow_map(Story(shards=shards)).told()
    assert finding.endswith("One worker took 9 s for https://***@host/big.parquet, which cannot be split.")
    assert advice.startswith("Split that input")


def test_fewer_shards_than_workers():
    story = Story(shards=[shard("a.txt")], traits=["shard_size"], shard_size="1GB").ran("map", 0, "A", 0, 9)
    [(finding, advice)] = story.told()
    assert finding.startswith("1 of 2 workers got no task, and was idle throughout. The input made only 1 shard for 2")
    assert advice.startswith("Lower `shard_size`")


def test_a_head_is_not_told_to_split_its_input():
    story = Story(shards=[shard(None)], inputs=read.head(read.items(range(9)), 5)).ran("map", 0, "A", 0, 9)
    assert [advice for _, advice in story.told()] == [""]


@pytest.mark.parametrize(("path", "is_compressed"), [("log.gz", True), ("/dev/stdin", False)])
def test_a_file_with_one_reader(path, is_compressed):
    story = Story(shards=[shard(path, slicing=SliceSizes(1, 1))])
    for task in range(8):
        story.ran(READ, task, "A", task, task + 1).ran("map", task, "B", task + 1, task + 1.125)
    [(finding, advice)] = story.told()
    assert finding == f"Worker B was idle for 7.1 s. Only one worker at a time can read {path}, and that took 8 s."
    assert ("uncompressed" in advice) == is_compressed


def test_a_worker_that_was_lost_is_not_the_idle_one():
    story = Story()
    story.history.observe(Lost(story.start("map", 1, "gone", 0, 0.01, number=1), "it was killed"))
    assert with_a_slow_map(story).told()[0][0].startswith("Worker B was idle")


def test_several_idle_workers():
    story = Story(workers=4)
    for task, (worker, seconds) in enumerate(zip("ABCD", (9, 3, 1, 2), strict=True)):
        story.ran("map", task, worker, 0, seconds)
    assert story.told()[0][0].startswith("Worker C was idle for 8 s, and 2 other workers for much of that time.")


def test_a_task_that_was_long_only_in_its_setup_is_no_straggler():
    story = with_a_slow_map(Story(), samples=[spent("starting", 8.9), spent("map", 0.1)])
    assert [finding for finding, _ in story.told()] == ["Imports and setup took about 74% of workers' time."]


FOLD, AGG, BROADCAST, LOOK_UP, SPLIT = "pass `combine`", ".agg(...)", "broadcast=True", "into a dict", "several keys"
JOIN = {"inputs": {"a": read.items([]), "b": read.items([])}, "reduce": lambda key, a, b: None}


@pytest.mark.parametrize(
    ("entry_point", "traits", "options", "cures"),
    [
        ("run", [], {"reduce": listed}, [FOLD, SPLIT]),
        ("run", [], {"reduce": listed, "combine": listed}, [SPLIT]),
        ("run", [], {"reduce": listed, "sort_values": True}, [SPLIT]),
        ("run", [], {"reduce": agg.median()}, [SPLIT]),
        ("run", [], {"reduce": max}, [SPLIT]),
        ("run", [], JOIN, [LOOK_UP]),
        ("Dataset", [], {"reduce": listed}, [AGG, SPLIT]),
        ("Dataset", [], {"reduce": agg.median()}, [SPLIT]),
        ("Dataset", ["broadcastable join"], JOIN, [BROADCAST]),
        ("Dataset", [], JOIN, []),
    ],
)
def test_a_heavy_key(entry_point, traits, options, cures):
    story = Story(entry_point, traits, **options).mapped_evenly(0.1)
    story.reduced(0, "A", 9, values=9500, keys=3, heaviest=("'hot'", 9000)).reduced(1, "B", 1, values=500, keys=3)
    [(finding, advice)] = story.told()
    assert finding.startswith("Worker B was idle for 8 s. The keys are skewed: 'hot' has 90% of all values")
    assert [cure for cure in (FOLD, AGG, BROADCAST, LOOK_UP, SPLIT) if cure in advice] == cures


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({}, "Raise `n_reducers`"),
        ({"partitioner": lambda key, n: 0}, "Change your `partitioner`"),
        ({"n_reducers": 8}, ""),
    ],
)
def test_a_heavy_partition(options, advice):
    story = Story(reduce=listed, **options).mapped_evenly(0.1).reduced(0, "B", 1, 250).reduced(1, "A", 9, 750)
    [(finding, given)] = story.told()
    assert finding == (
        "Worker B was idle for 8 s. The partitions are skewed: partition 1 took 9 s, with 75% of the shuffled data."
    )
    assert " ".join(given.split()[: len(advice.split()) or None]) == advice


def test_fewer_partitions_than_workers():
    assert Story(reduce=listed, n_reducers=1).mapped_evenly(0.1).reduced(0, "A", 9, 1000).told() == [
        (
            "Worker B was idle for 9 s. The job has only 1 partition for 2 workers.",
            "Raise `n_reducers` to at least the number of workers.",
        )
    ]


def test_cores_that_n_mappers_leaves_out_are_not_idle_workers():
    line = TimeSample("map", "parse", "/no/such/job.py", 3, 4)
    story = Story(reduce=listed, n_mappers=2, workers=16).mapped_evenly(4, [line])
    assert story.reduced(0, "A", 3, 500).reduced(1, "B", 3, 500).told() == [
        (
            "Your own code took about 73% of workers' time. The slowest line is in parse (job.py, line 3).",
            "There is room for more workers, so raise `n_mappers`.",
        )
    ]


# Idle workers in `imap`.


def test_fewer_calls_than_workers():
    told = [
        Story("imap", per_item=PerItem(batch)).ran("map", 0, "A", 0, 9, records=1).told() for batch in (None, 1, 64)
    ]
    finding = "1 of 2 workers got no task, and was idle throughout. The job made only 1 call, for 2 workers."
    assert told[0] == told[1] == [(finding, "Split the work into more, smaller items.")]
    assert told[2] == [(finding, "Lower `batch`, so that the items are spread over more calls.")]


@pytest.mark.parametrize(("start", "is_late"), [(0, False), (4, True)])
def test_one_slow_item(start, is_late):
    story = Story("imap").ran("map", 0, "B", 0, start + 1)
    [(finding, advice)] = story.ran("map", 1, "A", start, start + 9, call=SlowCall("item 37", 8.9)).told()
    assert finding == "Worker B was idle for 8 s. The function took about 8.9 s for item 37."
    assert advice.startswith("Workers cannot share an item")
    assert ("slowest items first" in advice) == is_late


def test_concurrency_is_no_cure_for_one_item_that_waits():
    story = Story("imap").ran("map", 0, "A", 0, 9, [spent("waiting", 9)], call=SlowCall("item 0", 9))
    [(_, advice)] = story.ran("map", 1, "B", 0, 1).told()
    assert advice == "Workers cannot share an item, so split its work into several items."


def test_a_slow_item_that_holds_back_the_results_after_it():
    story = Story("imap", ["ordered", "held results"]).ran("map", 0, "A", 0, 9, call=SlowCall("item 0", 9))
    [(finding, advice)] = story.ran("map", 1, "B", 0, 1).ran("map", 2, "B", 9, 10).told()
    assert finding.endswith("for item 0. Later results piled up behind it, which paused the job.")
    assert "`ordered=False`" in advice


@pytest.mark.parametrize(
    ("totals", "finding", "advice"),
    [
        ({"feeding": 9, "iterating": 9}, "The iterator of items took 9 s to produce them.", "Move the iterator's work"),
        ({"yielding": 9}, "Your loop took 9 s to handle the results.", "Move work from the body of your loop"),
        (
            {"yielding": 9, "unpacking": 8},
            "Your own process took 8 s to copy items and results.",
            "Send and return less",
        ),
    ],
)
def test_a_caller_that_sets_the_pace(totals, finding, advice):
    story = Story("imap").ran("map", 0, "A", 0, 6, call=SlowCall("item 0", 6)).ran("map", 1, "B", 9, 10)
    for stopwatch, seconds in totals.items():
        getattr(story.history.caller_times, stopwatch).total = seconds
    [told] = story.told()
    assert told[0] == f"Worker B was idle for 9 s. {finding}"
    assert told[1].startswith(advice)


def test_a_busy_loop_is_no_cause_while_the_workers_are_busy_too():
    story = Story("imap").mapped_evenly(5)
    story.history.caller_times.yielding.total = 9
    assert story.told() == [("The largest share of workers' time, about 100%, went to calls of the function.", "")]


def test_a_loop_that_was_left_is_still_diagnosed():
    story = Story("imap").mapped_evenly(5, [spent("waiting", 5)])
    story.start("map", 9, "A", 10, 20)
    assert [finding for finding, _ in story.told("cancelled")] == [
        "The job was stopped early, after 20 s, with 7 items done.",
        "The function spent about 100% of workers' time waiting, not computing.",
    ]


def test_an_endless_loop_keeps_only_its_latest_chunks(monkeypatch):
    monkeypatch.setattr("mapreduce._report.history._MOST_CHUNKS", 10)
    story = Story("imap", shards=[shard(None)] * 100).mapped_evenly(1)
    assert [attempt.task for attempt in story.history.spans] == list(range(90, 100))
    html = page.render(story.history, story.status(), None).decode()
    assert "A: busy for 50 s, 100% of the job" in html
    assert "Only 10 of the 100 attempts are drawn" in html


# Busy workers.


@pytest.mark.parametrize(
    ("entry_point", "options", "records", "advice"),
    [
        ("run", {}, 1000, "Pass `concurrency=32`, so"),
        ("Dataset", {}, 1000, "Pass `concurrency=32` to that step"),
        ("imap", {}, 1000, "Pass `concurrency=32`, so"),
        ("imap", {"per_item": PerItem(seed=1)}, 1000, "Make the function async, [^`]*$"),
        ("imap", {"concurrency": 8}, 1000, "If .* raise `concurrency` above 8.$"),
        ("run", {"concurrency": 8}, 1000, "If .* raise `concurrency` above 8.$"),
        ("run", {"concurrency": 8}, 4, "$"),
    ],
)
def test_waiting(entry_point, options, records, advice):
    [told] = Story(entry_point, **options).mapped_evenly(5, [spent("waiting", 5)], records=records).told()
    assert "100% of workers' time waiting" in told[0]
    assert re.match(advice, told[1])


@pytest.mark.parametrize(
    ("traits", "options", "advice"),
    [
        (["new workers"], {}, r"If you run .* on a `Pool`, which starts its workers only once\.$"),
        (["new workers"], {"setup": lambda: None}, "If you run .* Give your `setup` to that Pool"),
        (["pool"], {"setup": lambda: None}, "Move the job's `setup` to your Pool"),
        (["pool"], {}, "$"),
        (["inline"], {}, "$"),
        ([], {}, "$"),
    ],
)
def test_imports_before_a_workers_first_attempt(traits, options, advice):
    story = Story(traits=traits, shards=[shard("a"), shard("b")], **options).mapped_evenly(5, loading=4)
    [told] = story.told()
    assert told[0] == "Imports and setup took about 80% of workers' time."
    assert re.match(advice, told[1])


@pytest.mark.parametrize(
    ("entry_point", "traits", "source", "advice"),
    [
        ("run", [], read.csv, "Wrap the source in `read.columns` and call `emit_many`"),
        ("Dataset", ["row steps"], read.csv, "Where you can, replace `map` and `flat_map` by `assign`"),
        ("Dataset", [], read.csv, None),
        ("run", [], lambda path: read.columns(read.csv(path)), None),
        ("run", [], read.lines, None),
    ],
)
def test_row_objects(entry_point, traits, source, advice):
    story = Story(entry_point, traits, inputs=source("orders.csv"), reduce=agg.sum())
    [told] = story.mapped_evenly(5, [spent("reading", 3), spent("encoding", 2)], records=500_000).told()
    if advice is None:
        assert told == ("The largest share of workers' time, about 60%, went to reading the input.", "")
    else:
        assert told[0] == "Making an object of each row and passing it on took about 100% of workers' time."
        assert told[1].startswith(advice)


@pytest.mark.parametrize(("emits", "is_advised"), [(["emit"], True), (["emit", "emit_keys"], False), ([], False)])
def test_bulk_emits_are_advised_only_to_a_job_without_them(emits, is_advised):
    [(_, advice)] = Story().mapped_evenly(5, [spent("encoding", 5)], emits=emits).told()
    assert ("`emit_keys`" in advice) == is_advised


@pytest.mark.parametrize(("name", "is_advised"), [("o.csv.gz", True), ("o.csv.zst", False), ("o.parquet", False)])
def test_zstd_is_advised_only_in_place_of_a_slower_compression(tmp_path, name, is_advised):
    story = Story(output=write.table(tmp_path / name)).mapped_evenly(5, [spent("writing", 5)])
    assert ["zstd" in advice for _, advice in story.told()] == [is_advised]


@pytest.mark.parametrize(("options", "is_found"), [({}, True), ({"combine": listed}, False)])
def test_values_that_could_be_folded(options, is_found):
    story = Story(reduce=listed, **options).mapped_evenly(0.1)
    [told] = story.reduced(0, "A", 9, 5000, keys=5).reduced(1, "B", 9, 5000, keys=5).told()
    assert (told[0] == "All 10,000 values went through the shuffle, for only 10 keys.") == is_found
    assert ("`combine`" in told[1]) == is_found


@pytest.mark.parametrize("entry_point", ["run", "Dataset"])
@pytest.mark.parametrize(("keys", "bytes_each", "is_advised"), [(5, 9, True), (3000, 9, False), (5, 0.1, False)])
def test_folding_is_advised_only_where_it_would_shrink_the_shuffle(entry_point, keys, bytes_each, is_advised):
    story = Story(entry_point, reduce=listed).mapped_evenly(0.1, [spent("shuffle", 9)])
    for partition, worker in enumerate("AB"):
        story.reduced(partition, worker, 9, 5000, keys=keys, bytes_each=bytes_each)
    assert any("aggregate" in advice for _, advice in story.told()) == is_advised


def test_a_heavy_key_whose_values_travel_as_a_count_needs_no_folding():
    story = Story(reduce=sum).mapped_evenly(0.1).reduced(1, "B", 1, values=500, keys=3, bytes_each=0.01)
    [(_, advice)] = story.reduced(0, "A", 9, values=9500, keys=3, heaviest=("'hot'", 9000), bytes_each=0.01).told()
    assert (FOLD in advice, SPLIT in advice) == (False, True)


def test_several_findings_come_in_the_order_of_their_cost():
    story = Story(reduce=agg.sum()).mapped_evenly(0.1, [spent("encoding", 1, "Point")])
    story.reduced(0, "A", 9, 500, merge_passes=1).reduced(1, "B", 9, 500)
    assert [finding.split()[0] for finding, _ in story.told()] == ["Memory", "Pickling"]


@pytest.mark.parametrize(
    ("entry_point", "ending", "advice"),
    [
        ("run", lambda attempt: Lost(attempt, "it was killed by SIGKILL"), "If memory ran out, lower `n_mappers`."),
        ("imap", lambda attempt: Lost(attempt, "it was killed by SIGKILL"), "If memory ran out, lower `n_workers`."),
        ("run", lambda attempt: Lost(attempt, "it exited with status 1"), ""),
        (
            "run",
            lambda attempt: StopAttempt(attempt, TIMED_OUT),
            "If the work was only slow, raise `task_timeout`.",
        ),
    ],
)
def test_repeated_work(entry_point, ending, advice):
    story = Story(entry_point).mapped_evenly(1)
    story.history.observe(ending(story.start("map", 0, "C", 0, 2, number=1)))
    assert [(finding[:24], given) for finding, given in story.told()] == [("Work had to be repeated:", advice)]


@pytest.mark.parametrize(
    ("busy", "seconds", "finding", "advises_pool"),
    [
        (0.01, 0.2, "Workers had little to do in the job's 0.2 s.", True),
        (0.01, 30, "Workers had little to do in the job's 30 s.", False),
        (15, 30, "Workers were busy, but there are too few samples to say with what.", False),
    ],
)
def test_a_job_with_few_samples(busy, seconds, finding, advises_pool):
    [told] = Story(traits=["new workers"]).mapped_evenly(busy, [spent("map", 0.01)]).told(seconds=seconds)
    assert (told[0], "`Pool`" in told[1]) == (finding, advises_pool)


# All advice.


def all_advice(entry_point, *, having=()):
    """Return every sentence that a job with these traits can get, whatever its other traits are."""
    advice = set()
    for cause in typing.get_args(Cause):
        traits = {trait for cure in CURES[cause] for trait in (*cure.needs, *cure.unless)}
        for size in range(len(traits) + 1):
            for others in itertools.combinations(traits, size):
                advice.update(cures_for(cause, Facts(entry_point, frozenset((*having, *others)))))
    return advice


@pytest.mark.parametrize("entry_point", typing.get_args(EntryPoint))
def test_advice_names_only_what_its_entry_point_has(entry_point):
    has = {
        "run": {*inspect.signature(run).parameters, "agg", "read", "emit_keys", "emit_many"},
        "Dataset": {*run_arguments({}), *dir(Dataset), "map_groups", *inspect.signature(Dataset.join).parameters}
        - {"combine", "partitioner", "reduce", "sort_values"},
        "imap": set(inspect.signature(imap).parameters),
    }
    named = {name for text in all_advice(entry_point) for name in re.findall(r"`(\w+)[^`]*`", text)}
    assert "concurrency" in named
    assert named - has[entry_point] == {"Pool"}


@pytest.mark.parametrize(
    ("trait", "words"),
    [
        ("folds", "aggregate"),
        ("concurrent", "Pass `concurrency"),
        ("concurrent", "async"),
        ("shard_size", "Set `shard_size`"),
        ("many partitions", "several times the number of workers"),
    ],
)
def test_no_advice_is_for_what_the_job_has(trait, words):
    def is_advised(having):
        return any(words in text for entry in typing.get_args(EntryPoint) for text in all_advice(entry, having=having))

    assert (is_advised([]), is_advised([trait])) == (True, False)


# The page.


def test_users_text_stays_text(tmp_path):
    markup = "<b>`x` {0} & </b>"
    script = tmp_path / "<b>.py"
    script.write_text(f"def f():\n    wait('{markup}')\n")
    story = Story(reduce=listed, shards=[shard(f"{markup}.txt")] * 4)
    with_a_slow_map(story, samples=[TimeSample("waiting", "f.<locals>.<listcomp>", str(script), 2, 9)])
    story.ran("reduce", 0, "A", 9, 18, payload=ReducePayload(1, (HeavyKey(900, 0, markup),)))
    html = page.render(story.history, story.status(), None).decode()
    escaped = "&lt;b&gt;`x` {0} &amp; &lt;/b&gt;"
    assert "<b>" not in html
    assert f"It has 1.0 MB of {escaped}.txt" in html
    assert f"skewed: {escaped} has" in html
    assert f"in f (&lt;b&gt;.py, line 2): “wait(&#x27;{escaped}&#x27;)”" in html


def test_a_pipeline_opens_with_its_slowest_job():
    quick = Story("Dataset", ["new workers"]).mapped_evenly(0.1, loading=0.09)
    slow = with_a_slow_map(Story("Dataset", ["new workers"]))
    jobs = [(story.history, story.status()) for story in (quick, slow)]
    [opening] = re.findall('class="diagnosis".*', page.render_group(None, jobs, [], "done", None).decode())
    assert "Job 2 took the longest: 9 s of the pipeline&#x27;s 9.2 s. In that job:</p><p>Worker B was idle" in opening


def pipeline_opening(*stories):
    return [finding for finding, _ in diagnose_pipeline([(story.history, story.status()) for story in stories])[1]]


def tokenizing(seconds):
    return Story("Dataset").mapped_evenly(seconds, [TimeSample("map", "tokenize", "/no/such/job.py", 3, seconds)])


def test_imports_do_not_make_a_small_job_the_subject_of_a_pipelines_opening():
    def writing(loading):
        return Story("Dataset", shards=[shard("a"), shard("b")]).mapped_evenly(loading + 1, loading=loading)

    assert pipeline_opening(tokenizing(2), Story("Dataset").mapped_evenly(1.5), writing(4)) == [
        "Apart from imports and setup, job 1 took the longest: 4 s of the pipeline's 12 s. In that job:",
        "Your own code took about 100% of workers' time. The slowest line is in tokenize (job.py, line 3).",
        "In the whole pipeline, imports and setup took about 33% of workers' time.",
    ]
    assert pipeline_opening(tokenizing(4), writing(1))[2:] == []


def test_a_pipelines_slowest_line_is_named_whichever_job_it_is_in():
    assert pipeline_opening(Story("Dataset").mapped_evenly(3), tokenizing(2))[2:] == [
        "The pipeline's slowest line took about 40% of workers' time, in job 2. It is in tokenize (job.py, line 3)."
    ]

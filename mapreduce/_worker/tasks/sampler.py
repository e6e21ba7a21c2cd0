"""Profile a task for the report, by looking at its stack a hundred times a second.

A timer of CPU time samples its work, and a thread its waits. The thread alone would mostly see the task where it lets
go of the GIL. Neither can look until compiled code has returned, so the call that it returned to shows what that was.

A concurrent map runs on other threads, which the timer cannot interrupt. Its work and its waits are both sampled from
outside, and shared evenly among the threads that are in the user's code.
"""

import dis
import importlib._bootstrap
import os
import signal
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from types import CodeType, FrameType

from ..._encoding import scalars
from ..._encoding.class_table import ClassTable
from ..._os import activity
from ..._serialize.module_origins import is_user_file
from .time_samples import SlowCall, TaskProfile, TimeSample
from .timer import every

Place = tuple[str, str, str, int]  # the fields of a TimeSample, but for its seconds

_SECONDS = 0.01
_SECONDS_FOR_WAITS = 0.03  # each look from outside takes the GIL from the task
_MOST_PLACES = 100
_MOST_THREADS = 8  # of a concurrent map, that one look covers
_MAP_THREADS = ("mapreduce-map", "mapreduce-loop")
_FUNCTION_START = bytes([dis.opmap["RESUME"], 0])
_EMITS = frozenset(("emit", "emit_keys", "emit_many", "emit_to"))
_PLAIN = (type(None), bool, int, float, str, bytes)
_IMPORT_MACHINERY = vars(importlib._bootstrap)


@cache
def _is_users_file(path: str) -> bool:
    return not path.startswith(("<frozen", "<string>")) and is_user_file(path)


def _label_of(frame: FrameType) -> str | None:
    """Return a frame's activity, or None for one that works for its caller, as a library's does."""
    if frame.f_globals is _IMPORT_MACHINERY:
        return "starting"
    if activity.is_ours(frame):
        return activity.activity_of(frame)
    return activity.USER if _is_users_file(frame.f_code.co_filename) else None


@cache
def _emit_at(code: CodeType, offset: int) -> str | None:
    """Return the name of the emit function that is being called at this instruction, if one is."""
    instructions = [
        (instruction, (instruction.positions.lineno, instruction.positions.col_offset))
        for instruction in dis.get_instructions(code)
        if instruction.offset <= offset and instruction.positions
    ]
    if not instructions or "CALL" not in instructions[-1][0].opname:
        return None
    call_start = instructions[-1][1]
    for instruction, start in instructions:
        if start == call_start and str(instruction.argval) in _EMITS:
            return str(instruction.argval)
    return None


def _has_just_started(frame: FrameType) -> bool:
    """Return whether a frame has run nothing yet. The time before such a sample was spent by its caller."""
    return frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2] == _FUNCTION_START


def _why_pickled(value: object, depth: int = 0) -> type | None:
    """Return the type, of a value or of a part of it, that made the codec fall back on pickle."""
    if type(value) in _PLAIN or depth > 3:
        return None
    if type(value) is dict:
        items = list(value.values())
    elif type(value) is tuple or type(value) is list:
        items = list(value)
    elif scalars.tag_of(type(value)) or ClassTable(growing=True).layout(type(value)):
        items = []
    else:
        return type(value)
    for item in items[:20]:
        if culprit := _why_pickled(item, depth + 1):
            return culprit
    return None if depth else type(value)


class Sampler:
    """A context manager that profiles the thread which made it."""

    def __init__(
        self, stage: str, *, emits_to_a_sink: bool, is_concurrent: bool, current_call: Callable[[], str] | None
    ) -> None:
        """`current_call` is given for `imap`. It returns the label of the item or batch that is being processed."""
        self._stage = {"map": "map", "reduce": "reduce", "write": "writing", "concatenate": "writing"}.get(
            stage, "reading"
        )
        self._emitting = "writing" if emits_to_a_sink else "encoding"
        self._thread = threading.get_ident()
        self._stop_looking = ExitStack()
        self._is_concurrent = is_concurrent and stage == "map"
        self._has_timer = threading.current_thread() is threading.main_thread() and not self._is_concurrent
        self._schedule: int | None = None  # Linux's statistics; kept open, since each system call gives up the GIL
        self._cpu = self._idle = 0.0  # the two clocks, when they were last read
        self._working = defaultdict[Place, float](float)
        self._waiting = defaultdict[Place, float](float)
        self._last_work: list[Place] = []  # where the last sample of each kind was
        self._last_wait: list[Place] = []
        self._emits: set[str] = set()
        self._current_call = current_call
        self._began = self._last_look = time.monotonic()
        self._call = self._slowest_call = SlowCall("", 0.0)

    def __enter__(self) -> None:
        with suppress(OSError):
            self._schedule = os.open("/proc/self/schedstat", os.O_RDONLY)
        self._cpu, self._idle = time.process_time(), self._idle_seconds()
        self._stop_looking.enter_context(
            every(_SECONDS_FOR_WAITS if self._has_timer else _SECONDS, self._look_from_outside)
        )
        if self._has_timer:
            earlier = signal.signal(signal.SIGPROF, lambda number, frame: self._look_from_inside(frame))
            self._stop_looking.callback(signal.signal, signal.SIGPROF, earlier or (lambda *late: None))
            signal.siginterrupt(signal.SIGPROF, False)
            self._stop_looking.callback(
                signal.setitimer, signal.ITIMER_PROF, *signal.setitimer(signal.ITIMER_PROF, _SECONDS, _SECONDS)
            )

    def __exit__(self, *exception: object) -> None:
        # What came after the last sample would otherwise be lost, and that is much of a short task.
        self._stop_looking.close()
        self._note_work(self._last_work)
        self._note_wait(self._last_wait)
        if self._schedule is not None:
            os.close(self._schedule)

    def _idle_seconds(self) -> float:
        """Read a clock that runs while the process neither works nor, as far as Linux says, waits for a core."""
        queued = 0 if self._schedule is None else int(os.pread(self._schedule, 100, 0).split()[1])
        return time.monotonic() - time.process_time() - queued / 1e9

    def _look_from_inside(self, frame: FrameType | None) -> None:
        with suppress(Exception):  # which would surface in the user's code
            self._note_work([self._place(frame)])

    def _look_from_outside(self) -> None:
        with suppress(Exception):  # the task runs on, and may change a value that is being looked at
            self._sample_threads()

    def _sample_threads(self) -> None:
        frames = sys._current_frames()
        places = [self._place(frames.get(self._thread))]
        if self._is_concurrent and places == [(self._stage, "", "", 0)]:
            places = self._places_of_calls(frames) or places
        if not self._has_timer:
            self._note_work(places)
        self._note_wait(places)
        if self._current_call is not None:
            self._note_call("" if places[0][0] == "starting" else self._current_call())

    def _places_of_calls(self, frames: dict[int, FrameType]) -> list[Place]:
        """Return the user's lines that some threads of a concurrent map are at."""
        threads = [thread.ident for thread in threading.enumerate() if thread.name.startswith(_MAP_THREADS)]
        places = [self._place(frames[thread]) for thread in threads[:_MOST_THREADS] if thread in frames]
        return [place for place in places if place[2]]

    def _note_work(self, places: list[Place]) -> None:
        before, self._cpu = self._cpu, time.process_time()
        self._last_work = places
        for place in places:
            self._working[place] += (self._cpu - before) / len(places)

    def _note_wait(self, places: list[Place]) -> None:
        before, self._idle = self._idle, self._idle_seconds()
        if self._idle - before > _SECONDS / 2:  # less is the noise of the clocks
            self._last_wait = places
            for label, name, file, line in places:
                activity_name = "waiting" if label in ("map", "reduce") else label
                self._waiting[activity_name, name, file, line] += (self._idle - before) / len(places)

    def _note_call(self, place: str) -> None:
        """Add the time since the last look to the call that is running. An empty `place` stands for none."""
        before, self._last_look = self._last_look, time.monotonic()
        so_far = self._call.seconds if place == self._call.place else 0.0
        self._call = SlowCall(place, so_far + self._last_look - before)
        if place and self._call.seconds > self._slowest_call.seconds:
            self._slowest_call = self._call

    def _place(self, frame: FrameType | None) -> Place:
        """Return what a stack is doing: an activity, with the user's line or with the type that is being pickled."""
        frames: list[FrameType] = []  # the innermost first
        labels: list[str | None] = []
        if frame is not None and _has_just_started(frame):
            frame = frame.f_back
            if frame is not None and _label_of(frame) == activity.CALLS_MAP:
                return "reading", "", "", 0  # that loop has been making the record
        while frame is not None and activity.STARTS_TASK not in labels[-1:]:
            frames.append(frame)
            labels.append(_label_of(frame))
            frame = frame.f_back
        if "starting" in labels:
            return "starting", "", "", 0
        depth, label = next(((depth, label) for depth, label in enumerate(labels) if label), (0, "other"))
        if label in ("encoding", activity.PICKLES):
            value = None
            if activity.PICKLES in labels:
                value = frames[labels.index(activity.PICKLES)].f_locals.get("value")
            return "encoding", getattr(_why_pickled(value), "__qualname__", ""), "", 0
        if label == activity.CALLS_MAP and depth and not activity.is_ours(frames[depth - 1]):
            return self._users_place(frames[depth - 1])  # the map is a function of an installed package
        if label == activity.USER:
            return self._users_place(frames[depth])
        if label in (activity.STAGE, activity.CALLS_MAP, activity.STARTS_TASK):
            return self._stage, "", "", 0
        return label, "", "", 0

    def _users_place(self, frame: FrameType) -> Place:
        code = frame.f_code
        if emit := _emit_at(code, frame.f_lasti):
            self._emits.add(emit)
            return "writing" if emit == "emit_to" else self._emitting, "", "", 0
        return self._stage, code.co_qualname, code.co_filename, frame.f_lineno or code.co_firstlineno

    def profile(self) -> TaskProfile:
        """Return the time spent in each place. The least busy places are added up by activity."""
        ranked = sorted([*self._working.items(), *self._waiting.items()], key=lambda item: -item[1])
        rest = defaultdict[Place, float](float)
        for (label, *_), seconds in ranked[_MOST_PLACES:]:
            rest[label, "", "", 0] += seconds
        places = [*ranked[:_MOST_PLACES], *rest.items()]
        samples = tuple(TimeSample(*place, seconds) for place, seconds in places)
        slowest_call = self._slowest_call if self._slowest_call.place else None
        return TaskProfile(samples, time.monotonic() - self._began, frozenset(self._emits), slowest_call)

"""Profile a task for the report, by looking at its stack a hundred times a second.

A timer of CPU time samples its work, and a thread its waits. The thread alone would mostly see the task where it lets
go of the GIL. Neither can look until compiled code has returned, so the call that it returned to shows what that was.
"""

import dis
import importlib._bootstrap
import os
import signal
import sys
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from functools import cache
from types import CodeType, FrameType

from ..._encoding import scalars
from ..._encoding.class_table import ClassTable
from ..._os import activity
from ..._serialize.module_origins import is_user_file
from .time_samples import TaskProfile, TimeSample
from .timer import every

Place = tuple[str, str, str, int]  # the fields of a TimeSample, but for its seconds

_SECONDS = 0.01
_SECONDS_FOR_WAITS = 0.03  # each look from outside takes the GIL from the task
_MOST_PLACES = 100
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

    def __init__(self, stage: str, emits_to_a_sink: bool) -> None:
        self._stage = {"map": "map", "reduce": "reduce", "write": "writing", "concatenate": "writing"}.get(
            stage, "reading"
        )
        self._emitting = "writing" if emits_to_a_sink else "encoding"
        self._thread = threading.get_ident()
        self._stop = ExitStack()
        self._has_timer = threading.current_thread() is threading.main_thread()
        self._schedule: int | None = None  # Linux's statistics; kept open, since each system call gives up the GIL
        self._cpu = self._idle = 0.0  # the two clocks, when they were last read
        self._working = defaultdict[Place, float](float)
        self._waiting = defaultdict[Place, float](float)

    def __enter__(self) -> None:
        with suppress(OSError):
            self._schedule = os.open("/proc/self/schedstat", os.O_RDONLY)
            self._stop.callback(os.close, self._schedule)
        self._cpu, self._idle = time.process_time(), self._idle_seconds()
        self._stop.enter_context(every(_SECONDS_FOR_WAITS if self._has_timer else _SECONDS, self._look_from_outside))
        if self._has_timer:
            earlier = signal.signal(signal.SIGPROF, lambda number, frame: self._note_work(frame))
            self._stop.callback(signal.signal, signal.SIGPROF, earlier or (lambda *late: None))
            signal.siginterrupt(signal.SIGPROF, False)
            self._stop.callback(
                signal.setitimer, signal.ITIMER_PROF, *signal.setitimer(signal.ITIMER_PROF, _SECONDS, _SECONDS)
            )

    def __exit__(self, *exception: object) -> None:
        self._stop.close()

    def _idle_seconds(self) -> float:
        """Read a clock that runs while the process neither works nor, as far as Linux says, waits for a core."""
        queued = 0 if self._schedule is None else int(os.pread(self._schedule, 100, 0).split()[1])
        return time.monotonic() - time.process_time() - queued / 1e9

    def _note_work(self, frame: FrameType | None) -> None:
        with suppress(Exception):  # which would surface in the user's code
            before, self._cpu = self._cpu, time.process_time()
            self._working[self._place(frame)] += self._cpu - before

    def _look_from_outside(self) -> None:
        before, self._idle = self._idle, self._idle_seconds()
        if not self._has_timer:
            self._note_work(sys._current_frames().get(self._thread))
        if self._idle - before > _SECONDS / 2:  # less is the noise of the clocks
            label, name, file, line = self._place(sys._current_frames().get(self._thread))
            if label in ("map", "reduce"):
                label = "waiting"
            self._waiting[label, name, file, line] += self._idle - before

    def _place(self, frame: FrameType | None) -> Place:
        """Return what a stack is doing: an activity, with the user's line or with the type that is being pickled."""
        frames: list[FrameType] = []  # the innermost first
        labels: list[str | None] = []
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
            return "writing" if emit == "emit_to" else self._emitting, "", "", 0
        return self._stage, code.co_qualname, code.co_filename, frame.f_lineno or code.co_firstlineno

    def profile(self) -> TaskProfile:
        """Return the time spent in each place. The least busy places are added up by activity."""
        ranked = sorted([*self._working.items(), *self._waiting.items()], key=lambda item: -item[1])
        rest = defaultdict[Place, float](float)
        for (label, *_), seconds in ranked[_MOST_PLACES:]:
            rest[label, "", "", 0] += seconds
        places = [*ranked[:_MOST_PLACES], *rest.items()]
        return TaskProfile(tuple(TimeSample(*place, seconds) for place, seconds in places))

"""For the report: look at a task's stack a hundred times a second, and say where its time went.

A look needs the GIL, and so comes when compiled code has returned. The call that it returned to shows what that was.
"""

import dis
import os
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from functools import cache
from types import CodeType, FrameType
from typing import Any

from .._bundle.origins import PACKAGE_DIR, is_users
from .._plan.messages import Spent
from .timer import every

_SECONDS = 0.01
_MOST_PLACES = 100
_USER, _STAGE = "user", "stage"
_EMITS = frozenset(("emit", "emit_keys", "emit_many", "emit_to"))
_PLAIN = (type(None), bool, int, float, str, bytes)
# The first prefix that fits a file of ours. Others, such as the store's, work for whoever called them.
_ACTIVITIES = {
    "_cli": _USER,
    "read/": "reading",
    "_tasks/slicing": "reading",
    "_tasks/surveying": "reading",
    "write/": "writing",
    "_tasks/outputs": "writing",
    "_tasks/writing": "writing",
    "_shuffle/aggregates": "reduce",
    "_shuffle/totals": "reduce",
    **{
        f"_shuffle/{name}": "encoding"
        for name in ("pickling", "classes", "key_types", "scalars", "columns", "twin/codec")
    },
    "_shuffle/": "shuffle",
    "_tasks/reducing": "shuffle",
    "_tasks/sorting": "shuffle",
    "_tasks/holding": "encoding",
    "_tasks/mapping": _STAGE,
    "_tasks/skipping": _STAGE,
    "_tasks/flight": _STAGE,
    "_tasks/runner": _STAGE,
}


@cache
def _activity(code: CodeType, path: str) -> str | None:
    if not path.startswith(PACKAGE_DIR):
        return _USER if not path.startswith("<frozen") and is_users(path) else None
    own = path.removeprefix(PACKAGE_DIR).replace(os.sep, "/")
    if code.co_name == "complete_runs":
        return "shuffle"
    return next((activity for prefix, activity in _ACTIVITIES.items() if own.startswith(prefix)), None)


@cache
def _is_emit(code: CodeType, offset: int) -> bool:
    before = [it for it in dis.get_instructions(code) if it.offset <= offset and it.positions]
    starts = [(it.positions.lineno, it.positions.col_offset) for it in before if it.positions]
    is_call = bool(before) and "CALL" in before[-1].opname
    return is_call and any(
        start == starts[-1] and str(it.argval) in _EMITS for it, start in zip(before, starts, strict=True)
    )


def _why_pickled(value: Any, depth: int = 0) -> type | None:
    if type(value) in _PLAIN or depth > 3:
        return None
    if type(value) not in (tuple, list, dict):
        return type(value)
    items = list(value.values() if type(value) is dict else value)[:20]
    return next(filter(None, (_why_pickled(item, depth + 1) for item in items)), None if depth else type(value))


def _seconds_without_a_core() -> float:
    """For which the process's first thread was ready to run. Only Linux says."""
    with suppress(OSError, IndexError), open("/proc/self/schedstat", "rb", buffering=0) as file:
        return int(file.read(100).split()[1]) / 1e9
    return 0.0


class Sampler:
    def __init__(self, stage: str, emits_to_a_sink: bool) -> None:
        self._stage = stage if stage in ("map", "reduce") else "writing" if stage == "write" else "reading"
        self._emitting = "writing" if emits_to_a_sink else "encoding"
        self._thread, self._last = threading.get_ident(), self._clocks()
        self._spent = Counter[tuple[str, str, str, int]]()

    def __enter__(self) -> None:
        self._timer = every(_SECONDS, self._look)
        self._timer.__enter__()

    def __exit__(self, *exception: object) -> None:
        self._timer.__exit__(None, None, None)

    def _clocks(self) -> tuple[float, float]:
        return time.monotonic(), time.process_time() + _seconds_without_a_core()

    def _look(self) -> None:
        place = self._place(sys._current_frames().get(self._thread))
        last, self._last = self._last, self._clocks()
        seconds = self._last[0] - last[0]
        waited = max(0.0, seconds - (self._last[1] - last[1])) if place[0] in ("map", "reduce") else 0.0
        waited *= waited > seconds / 2  # less is the noise of the clocks
        self._spent[place] += seconds - waited  # type: ignore[assignment]
        self._spent["waiting", *place[1:]] += waited  # type: ignore[assignment]

    def _place(self, frame: FrameType | None) -> tuple[str, str, str, int]:
        """An activity, with a function, its file and line; or with the type that is being pickled."""
        frames = []
        while frame is not None:
            frames.append((frame, _activity(frame.f_code, frame.f_code.co_filename)))
            frame = None if frame.f_code.co_qualname == "Runner.run" else frame.f_back
        stage = "setup" if any(it.f_code.co_name == "_prepare" and own == _STAGE for it, own in frames) else self._stage
        at, activity = next(((at, activity) for at, (_, activity) in enumerate(frames) if activity), (0, "other"))
        if activity == "encoding":
            pickled = next((it.f_locals.get("value") for it, _ in frames if it.f_code.co_name == "dumps"), None)
            return activity, getattr(_why_pickled(pickled), "__qualname__", ""), "", 0
        if activity == _STAGE and at and "flight" not in frames[at][0].f_code.co_filename:
            at, activity = at - 1, _USER  # a function of an installed package
        if activity != _USER:
            return stage if activity == _STAGE else activity, "", "", 0
        code, own = frames[at][0].f_code, frames[at][0]
        if not at and _is_emit(code, own.f_lasti):
            return self._emitting, "", "", 0
        return stage, code.co_qualname, code.co_filename, own.f_lineno or code.co_firstlineno

    def spent(self) -> tuple[Spent, ...]:
        ranked, rest = Counter(dict(self._spent)).most_common(), Counter[tuple[str, str, str, int]]()
        for (activity, *_), seconds in ranked[_MOST_PLACES:]:
            rest[activity, "", "", 0] += seconds
        return tuple(Spent(*place, seconds) for place, seconds in (*ranked[:_MOST_PLACES], *rest.items()) if seconds)

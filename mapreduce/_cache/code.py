"""Digests of the code, data and settings that each kind of task depends on. Options that only tune are left out."""

import logging
import os
import pickle
import sys
from typing import Any, NamedTuple

from .. import __version__
from .._bundle import settings
from .._bundle.data import Unsendable
from .._bundle.digest import digest
from .._bundle.stamps import Read
from .._plan.job import MAIN, Job
from ..read._files import FileSource
from .inputs import text_digest
from .named import Names


class Side(NamedTuple):
    """Of the maps, or the reduces."""

    parts: dict[str, str]  # each under the words for it
    classes: list[type]
    named: list[Read]
    is_sure: bool  # so its tasks may be kept


class Code:
    def __init__(self, job: Job, in_caller: bool, option: str) -> None:
        self._job, self._in_caller, self._option = job, in_caller, option
        self._begin()
        self.outputs = {name: self._of(_writing(sink)) for name, sink in job.sinks.items() if name != MAIN}
        self._begin()
        by_map = {id(function): function for function in job.maps}
        maps = {number: self._of(function) for number, function in by_map.items()}
        plain: dict[str, str] = {}  # a list of paths is a source for each
        self.readings = [self._of_source(source, plain) for source in job.sources]
        self.maps = [maps[id(function)] for function in job.maps]
        folds = job.aggregates or (job.reduce in (min, max) and (job.reduce, job.combine, bool(job.sort_values)))
        self.of_maps = self._side(
            {
                "`setup`": self._of(job.setup),
                "`combine`, `partitioner` or an aggregate": self._of((job.combine, job.partitioner, folds)),
                "the output": self._of(job.reduce is None and (job.sink and _writing(job.sink),)),
            }
        )
        self._begin()
        self.of_reduces = self._side(
            {
                "reduce": self._of((job.reduce, job.sort_values, job.sides, job.setup)),
                "the output": self._of(job.sink and _writing(job.sink)),
            }
        )

    def _begin(self) -> None:
        self._names, self._classes, self._is_sure = Names(), list[type](), True

    def _of(self, value: Any) -> str:
        try:
            found = digest(value, self._names.hear)
        except (Unsendable, RecursionError, pickle.PicklingError) as error:
            raise TypeError(f"`{self._option}` needs a job that can be pickled, to recognise it: {error}") from None
        self._classes += found.classes
        # In the caller, a task would not be seen to read what is in a connection or a memo already.
        self._is_sure &= not (self._in_caller and found.has_hidden_state)
        return found.text

    def _of_source(self, source: Any, plain: dict[str, str]) -> str:
        reading = source._reading()
        if not isinstance(source, FileSource) or not set(map(type, reading[1].values())) <= {str, bool, type(None)}:
            return self._of(reading)
        return plain.get(text := ascii(reading)) or plain.setdefault(text, self._of(reading))

    def _side(self, parts: dict[str, str]) -> Side:
        words, is_seeded = self._names.words, not self._in_caller or os.environ.get("PYTHONHASHSEED") == "0"
        hash_seed = None if is_seeded or not ("hash" in words or callable(self._job.partitioner)) else hash("seed")
        script = "__file__" in words and os.path.abspath(
            getattr(sys.modules["__main__"], "__file__", None) or sys.argv[0]
        )
        level = "logging" in words and logging.root.level
        parts |= {
            "the version of Python or mapreduce": text_digest(sys.version_info[:3], __version__),
            "the working directory or a setting": text_digest(settings.affecting_answers(), hash_seed, script, level),
        }
        return Side(parts, self._classes, self._names.reads(), self._is_sure)

    def of_detail(self, identity: Any) -> str:
        return identity if type(identity) is str else self._of(identity)


def _writing(sink: Any) -> Any:
    """Where one of ours writes makes no difference to what."""
    is_ours = type(sink).__module__.startswith("mapreduce.")
    return (type(sink), vars(sink) | {"directory": None, "overwrite": None}) if is_ours else sink

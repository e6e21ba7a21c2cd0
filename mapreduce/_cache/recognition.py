"""Find a job again in the store before it is planned, and say why some of its work must be redone."""

import os
import sys
from collections import Counter
from collections.abc import Sequence

from .._os import stdio
from .._plan.job import Job
from .._plan.shards import Basis
from ..read._source import Piece
from . import jobs
from .code import Code
from .inputs import text_digest
from .logs import DAMAGED
from .store import Store

_SETTINGS = "the version of Python or mapreduce", "the working directory or a setting"
_NOT_DONE = "they have not been done for these maps"


class Recognition:
    def __init__(self, store: Store, job: Job, wholes: Sequence[Piece], mappers: int, in_caller: bool) -> None:
        """Where the job leaves `n_reducers` open, `partitions` is what it had before, or else `mappers`."""
        self.store, self.code = store, Code(job, in_caller, store.option)
        code, function = self.code, getattr(job.maps[0], "func", job.maps[0])
        self.for_surveys = [code.of_maps.parts[name] for name in ("`setup`", *_SETTINGS)]
        maps = {
            "map, or code or data that it reaches,": text_digest(sorted(set(code.maps))),
            "how the input is read": text_digest(sorted(set(code.readings))),
        }
        maps |= code.of_maps.parts
        parts = {f"map {name}": it for name, it in maps.items()} | {
            f"reduce {name}": it for name, it in code.of_reduces.parts.items()
        }
        program = os.path.basename(sys.argv[0].removesuffix("/__main__.py"))
        program = " ".join([program, *sys.argv[1:2]]) if program == "mapreduce" else program
        label = f"{program}: {getattr(function, '__qualname__', type(function).__name__)}"
        paths = (whole.path or type(job.sources[whole.input]).__name__ for whole in wholes)
        memo, self._earlier = jobs.recognise(
            store, label, parts, text_digest(code.maps[0]), paths, Basis.of(wholes, mappers)
        )
        self.partitions = job.n_reducers or memo.partitions or mappers
        parts[f"{'reduce' if job.partitioner == 'range' else 'map'} `n_reducers`"] = str(job.reduce and self.partitions)
        self.memo = memo if job.n_reducers else memo._replace(partitions=self.partitions)
        self._maps_are_redone = False
        self.explanations: list[str] = []
        self.memo.save(store, None)

    def why_unknown(self, stage: str, path: str | None, has_types: bool) -> str:
        """Of a task for which nothing is stored."""
        for name, digest in self.memo.parts.items() if self._earlier else ():
            if name.startswith(stage) and self._earlier and self._earlier.parts.get(name) != digest:
                return f"{name.partition(' ')[2]} changed"
        if not (self.code.of_reduces if stage == "reduce" else self.code.of_maps).is_sure:
            return "an inline job that reaches a connection or a filled memo keeps nothing"
        if stage == "reduce":
            return _NOT_DONE
        return f"{path or 'their input'} is new, changed or unfinished{', or has other columns' * has_types}"

    def explain(self, stage: str, reused: Counter[str], reasons: Counter[str], has_slices: bool) -> None:
        """In a line, unless the job is new. Reduces need none where their maps have had one.

        How many slices a file has left is not known until it is read.
        """
        if stage == "map":
            self._maps_are_redone = bool(reasons)
        if not reasons or stage not in ("map", "reduce") or (stage == "reduce" and self._maps_are_redone):
            return
        if self._earlier or reused or DAMAGED in reasons:
            (reason, count), redone = reasons.most_common(1)[0], reasons.total()
            more = "" if count == redone else ", among other reasons"
            counts = (
                f"{reused[stage]:,} reused from {self.store.directory}, and {redone:,}{' or more' * has_slices} to run"
            )
            stdio.say(f"{stage} tasks: {counts}, since {reason}{more}")
            self.explanations.append(f"in {redone:,} of {redone + reused[stage]:,} {stage} tasks, since {reason}{more}")

"""Make the parts of task keys that are known before a job is planned: its code, data and settings.

Options that only tune a job are left out. Each part is filed under the words that a message uses for it.
"""

import logging
import os
import sys
from typing import NamedTuple

from .. import __version__
from .._plan.job import MAIN, Job
from .._serialize import settings
from ..read._files import FileSource
from ..read._source import Source
from .code_scan import CodeScan
from .digest import digest
from .input_digests import text_digest

_BUILTIN_FOLDS = (sum, min, max)


class KeyOptions(NamedTuple):
    """What a job's keys depend on, beyond the job itself."""

    option: str  # "cache" or "resume"
    in_caller: bool  # it runs inline
    version: str | None  # the user's, which stands in for the digests of code and data
    name: str | None
    declared: str | None  # a digest of the files in `depends_on`
    pool_setup: str | None  # a digest of the Pool's `setup`, as its workers run it


class StageCode(NamedTuple):
    """The code of the maps, or of the reduces."""

    parts: dict[str, str]
    scan: CodeScan


def program_name() -> str:
    """Return the name of the running script or command."""
    program = os.path.basename(sys.argv[0].removesuffix("/__main__.py"))
    return " ".join([program, *sys.argv[1:2]]) if program == "mapreduce" else program


class JobDigests:
    """The digests of one job.

    `maps` and `readings` have one for each input, and `outputs` for each side output. `of_maps`, `of_reduces` and
    `of_scans` have the parts that all tasks of a stage share.
    """

    def __init__(self, job: Job, options: KeyOptions) -> None:
        self._job, self._options = job, options
        self._scan = CodeScan(options.option)
        self.outputs = {name: self._of(_sink_identity(sink)) for name, sink in job.sinks.items() if name != MAIN}

        self._scan = CodeScan(options.option)
        functions = {id(function): function for function in job.maps}
        maps = {number: self._of_callbacks(function) for number, function in functions.items()}
        self.maps = [maps[id(function)] for function in job.maps]
        self._plain_readings: dict[str, str] = {}  # a list of paths is a source for each, and all are read alike
        self.readings = [self._of_source(source) for source in job.sources]
        folds: object = job.aggregates  # the part of the reduce that map tasks carry out
        if job.reduce in (min, max):
            folds = job.reduce, bool(job.sort_values)
        sink = _sink_identity(job.sink) if job.sink else None
        map_parts = {
            "`combine`, `partitioner` or an aggregate": self._of_callbacks(job.combine, job.partitioner, folds),
            "the output": self._of((sink,) if job.reduce is None else None),
        }
        if job.pair_limit is not None:
            map_parts["the limit"] = str(job.pair_limit)
        self.of_scans = self._shared_parts()
        self.of_maps = StageCode(self.of_scans | map_parts, self._scan)

        self._scan = CodeScan(options.option)
        reduce_parts = {
            "reduce": self._of_callbacks(job.reduce, job.sort_values, job.join_inputs),
            "the output": self._of(sink),
        }
        self.of_reduces = StageCode(self._shared_parts() | reduce_parts, self._scan)

    def _of(self, value: object) -> str:
        """Return a value's digest, and add what it reaches to the current scan. Under a version, code goes by name."""
        text = self._scan.digest(value)
        return text if self._options.version is None else digest(value, code_by_name=True).text

    def _of_callbacks(self, *values: object) -> str:
        """Return the digest of functions. Under a version, a job with a name may have any, so they are left out."""
        if self._options.version is None or self._options.name is None:
            return self._of(values)
        self._scan.digest(values)
        roles = ["function" if callable(value) and value not in _BUILTIN_FOLDS else value for value in values]
        return digest(roles, code_by_name=True).text

    def _of_source(self, source: Source) -> str:
        if not isinstance(source, FileSource):
            return self._of(source._source_identity())
        reading = source._source_identity()
        if not set(map(type, reading[1].values())) <= {str, bool, type(None)}:
            return self._of(reading)
        text = ascii(reading)
        if text not in self._plain_readings:
            self._plain_readings[text] = self._of(reading)
        return self._plain_readings[text]

    def _shared_parts(self) -> dict[str, str]:
        """Return the parts that all kinds of task have. Call it last, when the scan has met all of the code."""
        options = self._options
        version, pool_setup = None, options.pool_setup
        if options.version is not None:
            version, pool_setup = (options.version, options.name or program_name()), None
        parts = {
            "`version`": text_digest(version),
            "`setup`": self._of_callbacks(self._job.setup),
            "the Pool's `setup`": text_digest(self._of_callbacks(self._job.pool_setup), pool_setup),
            "`depends_on`": text_digest(options.declared),
            "the version of Python or mapreduce": text_digest(sys.version_info[:3], __version__),
        }
        parts |= {words: text_digest(value)[:16] for words, value in settings.affecting_answers().items()}
        return parts | {"the hash seed, the script's path or the log level": text_digest(self._process_state())}

    def _process_state(self) -> tuple[object, ...]:
        """Return the parts of the caller's state that count only if the code mentions them."""
        words = self._scan.words if self._options.version is None else set()
        is_seeded = not self._options.in_caller or os.environ.get("PYTHONHASHSEED") == "0"
        uses_hash = "hash" in self._scan.words or callable(self._job.partitioner)
        script = getattr(sys.modules["__main__"], "__file__", None) or sys.argv[0]
        return (
            hash("seed") if uses_hash and not is_seeded else None,
            os.path.abspath(script) if "__file__" in words else None,
            logging.root.level if "logging" in words else None,
        )

    def of_split(self, identity: object) -> str:
        """Return the digest of what a source says about one split."""
        return identity if type(identity) is str else CodeScan(self._options.option).digest(identity)


def _sink_identity(sink: object) -> object:
    """Return what identifies a sink. Where one of ours writes makes no difference to what it writes."""
    if type(sink).__module__.startswith("mapreduce."):
        reports_folders = vars(sink)["overwrite"] == "partitions"
        return type(sink), vars(sink) | {"directory": None, "overwrite": reports_folders}
    return sink

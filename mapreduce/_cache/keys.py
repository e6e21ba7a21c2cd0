"""Make the parts of task keys that are known before a job is planned: its code, data and settings.

Options that only tune a job are left out. Each part is filed under the words that a message uses for it.
"""

import logging
import os
import sys
from typing import Any, NamedTuple

from .. import __version__
from .._plan.job import MAIN, Job
from .._serialize import settings
from ..read._files import FileSource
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
    survey: CodeScan


def program_name() -> str:
    """Return the name of the running script or command."""
    program = os.path.basename(sys.argv[0].removesuffix("/__main__.py"))
    return " ".join([program, *sys.argv[1:2]]) if program == "mapreduce" else program


class JobDigests:
    """The digests of one job."""

    def __init__(self, job: Job, options: KeyOptions) -> None:
        self._job, self._options = job, options
        self._survey = CodeScan(options.option)
        self.outputs = {name: self._of(_writing(sink)) for name, sink in job.sinks.items() if name != MAIN}

        self._survey = CodeScan(options.option)
        by_map = {id(function): function for function in job.maps}
        maps = {number: self._of_callbacks(function) for number, function in by_map.items()}
        self.maps = [maps[id(function)] for function in job.maps]
        plain: dict[str, str] = {}  # a list of paths is a source for each
        self.readings = [self._of_source(source, plain) for source in job.sources]
        folds = job.aggregates or (job.reduce in (min, max) and (job.reduce, bool(job.sort_values)))
        map_parts = {
            "`combine`, `partitioner` or an aggregate": self._of_callbacks(job.combine, job.partitioner, folds),
            "the output": self._of(job.reduce is None and (job.sink and _writing(job.sink),)),
        }
        self.for_surveys = self._shared_parts()
        self.of_maps = StageCode(self.for_surveys | map_parts, self._survey)

        self._survey = CodeScan(options.option)
        reduce_parts = {
            "reduce": self._of_callbacks(job.reduce, job.sort_values, job.sides),
            "the output": self._of(job.sink and _writing(job.sink)),
        }
        self.of_reduces = StageCode(self._shared_parts() | reduce_parts, self._survey)

    def _of(self, value: Any) -> str:
        text = self._survey.digest(value)
        return text if self._options.version is None else digest(value, code_by_name=True).text

    def _of_callbacks(self, *values: Any) -> str:
        """Under a version, a job with a name may have any functions, and one without is known by theirs."""
        if self._options.version is None or self._options.name is None:
            return self._of(values)
        self._survey.digest(values)
        roles = ["function" if callable(value) and value not in _BUILTIN_FOLDS else value for value in values]
        return digest(roles, code_by_name=True).text

    def _of_source(self, source: Any, plain: dict[str, str]) -> str:
        reading = source._source_identity()
        if not isinstance(source, FileSource) or not set(map(type, reading[1].values())) <= {str, bool, type(None)}:
            return self._of(reading)
        return plain.get(text := ascii(reading)) or plain.setdefault(text, self._of(reading))

    def _shared_parts(self) -> dict[str, str]:
        """Return the parts that all kinds of task have. Call it last, when the survey has met all of the code."""
        options = self._options
        parts = {
            "`version`": text_digest(options.version and (options.version, options.name or program_name())),
            "`setup`": self._of_callbacks(self._job.setup),
            "the Pool's `setup`": text_digest(
                self._of_callbacks(self._job.pool_setup), options.version is None and options.pool_setup
            ),
            "`depends_on`": text_digest(options.declared),
            "the version of Python or mapreduce": text_digest(sys.version_info[:3], __version__),
        }
        parts |= {words: text_digest(value)[:16] for words, value in settings.affecting_answers().items()}
        return parts | {"the hash seed, the script's path or the log level": text_digest(self._process_state())}

    def _process_state(self) -> tuple[Any, ...]:
        """Return the parts of the caller's state that count only if the code mentions them."""
        words = self._survey.words if self._options.version is None else set()
        is_seeded = not self._options.in_caller or os.environ.get("PYTHONHASHSEED") == "0"
        uses_hash = "hash" in self._survey.words or callable(self._job.partitioner)
        script = getattr(sys.modules["__main__"], "__file__", None) or sys.argv[0]
        return (
            hash("seed") if uses_hash and not is_seeded else None,
            os.path.abspath(script) if "__file__" in words else None,
            logging.root.level if "logging" in words else None,
        )

    def of_detail(self, identity: Any) -> str:
        """Return the digest of what a source says about one piece."""
        return identity if type(identity) is str else CodeScan(self._options.option).digest(identity)


def _writing(sink: Any) -> Any:
    """Where one of our sinks writes makes no difference to what it writes."""
    is_ours = type(sink).__module__.startswith("mapreduce.")
    return (type(sink), vars(sink) | {"directory": None, "overwrite": None}) if is_ours else sink

"""Write a task's share of the job's Result, its output and its side outputs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, cast

from ..._compression import compressors
from ..._encoding.runfile import BLOCK_SIZE, Run, RunWriter
from ..._fs import files
from ..._native import loops
from ..._plan.job import MAIN, SKIPPED, Job
from ..._plan.outcomes import Outcome, TaskFiles, TaskOutput
from ..._plan.task_code import ReduceCode
from ..._shuffle import stored_pairs
from ...errors import CallbackError, MapReduceError, UnwritableError, blaming

if TYPE_CHECKING:
    from ...write._sink import Sink
    from ...write._table.sinks import Table

ACTIVITY = "writing"  # for the report

_LARGEST_SORT_BUFFER = 64 << 20  # a larger one would make no fewer parts


class _OpenOutput(NamedTuple):
    """Where one output's pairs go, and how to finish its files."""

    target: loops.Target
    complete: Callable[[], TaskOutput]


def count_partitioned_outputs(job: Job) -> int:
    """Return how many outputs have `partition_by`. Each needs a buffer, to bring a folder's rows together."""
    return sum(bool(sink._partition_by) for sink in job.sinks.values())


class TaskOutputs:
    """The outputs that one attempt has open. Each is a finished part, or staged rows for the write stage."""

    def __init__(
        self,
        job: Job,
        codec: loops.Codec,
        merger: loops.Merger | None,
        new_file: Callable[..., files.NewFile],
        memory: int,
    ) -> None:
        """In a reduce, `merger` knows the current key, by which the partitions' pairs are later put in order."""
        self._job = job
        self._codec = codec
        self._merger = merger
        self._new_file = new_file
        self._memory = memory
        self._open_outputs: dict[str, _OpenOutput] = {}
        self._result: tuple[loops.Target, RunWriter] | None = None

    def open_main(self) -> loops.Target:
        """Return the target for the job's `output`, or for its Result if it has none."""
        if self._job.sink is not None:
            return self._open(MAIN, self._job.sink)
        run = self._new_run("result")
        merger = None if isinstance(self._job.reduce, ReduceCode) else self._merger  # its pairs go by their positions
        self._result = loops.ResultWriter(self._codec, run, merger), run
        return self._result[0]

    def side_output(self, name: str) -> loops.Target:
        """Return the target for a side output. It is opened at its first pair, so most tasks leave no empty part."""
        if not isinstance(name, str) or name not in self._job.side_outputs or name == SKIPPED:
            known = ", ".join(repr(other) for other in self._job.side_outputs if other != SKIPPED) or "none"
            raise UnwritableError(f"emit_to() names {name!r}, which is not one of the job's `side_outputs` ({known})")
        if name in self._open_outputs:
            return self._open_outputs[name].target
        return self._open(name, self._job.side_outputs[name])

    def complete(self) -> Outcome:
        """Finish all files, and return an outcome that names them."""
        written = tuple(output.complete()._replace(pairs=output.target.count) for output in self._open_outputs.values())
        if self._result is None:
            pairs = sum(output.pairs for output in written if output.output == MAIN)
            return Outcome(files=TaskFiles(outputs=written), pairs=pairs)
        target, writer = self._result
        target.finish()
        assert writer.run is not None
        return Outcome(files=TaskFiles((writer.run,), written), pairs=target.count)

    def _new_run(self, kind: str, on_finish: Callable[[RunWriter, Run], object] | None = None) -> RunWriter:
        size = BLOCK_SIZE if self._merger is None else stored_pairs.block_size(self._job.n_reducers)
        return RunWriter(self._new_file(kind), partitions=1, block_size=size, on_finish=on_finish)

    def _open(self, name: str, sink: "Sink") -> loops.Target:
        if sink._stages_rows:
            output = self._open_staged_rows(name, cast("Table", sink))
        else:
            output = self._open_part(name, sink)
        self._open_outputs[name] = output
        return output.target

    def _open_staged_rows(self, name: str, table: "Table") -> _OpenOutput:
        from ...write._table.staged_runs import FolderRuns, OrderedRuns
        from ...write._table.staging import RowStager

        runs: list[Run] = []
        job = self._job

        def new_run() -> RunWriter:
            return self._new_run("draft", lambda writer, run: runs.append(run))

        is_interleaved = table._is_one_file and job.is_interleaved and self._merger is not None
        store: FolderRuns | OrderedRuns
        if table._partition_by:
            memory = min(_LARGEST_SORT_BUFFER, self._memory // count_partitioned_outputs(job))
            store = FolderRuns(new_run, memory)
        else:
            store = OrderedRuns(new_run, job.n_reducers if is_interleaved else 1)
        stager = RowStager(table, self._codec, store.add, self._merger, labels_keys=is_interleaved)
        stager.collector.keeps_widths = table._keeps_widths

        def complete() -> TaskOutput:
            stager.collector.finish()
            store.finish()
            needed = tuple(run for run in runs if run.index_offset or table._has_empty_parts)
            folders = stager.folder_summary() if table.overwrite == "partitions" else ""
            return TaskOutput(name, staged_runs=needed, columns=stager.summary(), folders=folders)

        return _OpenOutput(stager.collector, complete)

    def _open_part(self, name: str, sink: "Sink") -> _OpenOutput:
        file = self._new_file("part", name)
        compression = compressors.by_name(sink.name)
        stream = compressors.compressing(file, compression) if compression else cast(BinaryIO, file)
        with blaming(f"{type(sink).__name__}.open()"):
            writer = sink.open(stream)
            owner = getattr(writer.write, "__self__", None)

        def write(key: Any, value: Any) -> None:
            try:
                writer.write(key, value)
            except MapReduceError:
                raise
            except (Exception, SystemExit) as error:
                raise CallbackError(f"the sink {type(sink).__name__}", key) from error

        # Where `write` is a target's own method, pairs reach it with no Python call between.
        target = owner if isinstance(owner, loops.Target) else loops.CallTarget(self._codec, write)

        def complete() -> TaskOutput:
            with blaming(f"closing a part of {type(sink).__name__}"):
                writer.close()
            stream.close()
            if not target.count and not sink._has_empty_parts:
                file.abandon()
                return TaskOutput(name)
            file.finish()
            return TaskOutput(name, parts=((file.location, file.size, ""),))

        return _OpenOutput(target, complete)

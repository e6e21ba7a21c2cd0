"""A task's share of the job's Result and outputs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, cast

from ..._compression import compressors
from ..._encoding.runfile import BLOCK_SIZE, Run, RunWriter
from ..._fs import files
from ..._native import loops
from ..._plan.job import MAIN, Job
from ..._plan.outcomes import Outcome, TaskFiles, TaskOutput
from ..._shuffle import stored_pairs
from ...errors import CallbackError, MapReduceError, UnwritableError, blaming

if TYPE_CHECKING:
    from ...write._sink import Sink
    from ...write._table.sinks import Table

ACTIVITY = "writing"  # for the report

_MOST_SORTED = 64 << 20  # a larger buffer would make no fewer parts


class _Share(NamedTuple):
    target: loops.Target
    complete: Callable[[], TaskOutput]


def sorts_rows(job: Job) -> int:
    """How many outputs need a buffer, to bring each folder's rows together."""
    return sum(bool(sink._partition_by) for sink in job.sinks.values())


class Outputs:
    def __init__(
        self,
        job: Job,
        codec: loops.Codec,
        merger: loops.Merger | None,
        new_file: Callable[..., files.NewFile],
        memory: int,
    ) -> None:
        self._job, self._codec, self._merger, self._new_file, self._memory = job, codec, merger, new_file, memory
        self._shares: dict[str, _Share] = {}
        self._result: tuple[loops.Target, RunWriter] | None = None

    def open_main(self) -> loops.Target:
        if self._job.sink is not None:
            return self._open(MAIN, self._job.sink)
        run = self._new_run("result")
        self._result = loops.ResultWriter(self._codec, run, self._merger), run
        return self._result[0]

    def side(self, name: str) -> loops.Target:
        """It is opened at its first pair, so that most tasks leave no empty part."""
        if not isinstance(name, str) or name not in self._job.side_outputs:
            known = ", ".join(map(repr, self._job.side_outputs)) or "none"
            raise UnwritableError(f"emit_to() names {name!r}, which is not one of the job's `side_outputs` ({known})")
        return self._shares[name].target if name in self._shares else self._open(name, self._job.side_outputs[name])

    def complete(self) -> Outcome:
        written = tuple(share.complete()._replace(pairs=share.target.count) for share in self._shares.values())
        if self._result is None:
            return Outcome(files=TaskFiles(outputs=written), pairs=sum(it.pairs for it in written if it.output == MAIN))
        target, run = self._result
        target.finish()
        assert run.run is not None
        return Outcome(files=TaskFiles((run.run,), written), pairs=target.count)

    def _new_run(self, kind: str, on_finish: Callable[[RunWriter, Run], object] | None = None) -> RunWriter:
        size = BLOCK_SIZE if self._merger is None else stored_pairs.block_size(self._job.n_reducers)
        return RunWriter(self._new_file(kind), partitions=1, block_size=size, on_finish=on_finish)

    def _open(self, name: str, sink: "Sink") -> loops.Target:
        share = self._open_draft(name, cast("Table", sink)) if sink._stages_rows else self._open_part(name, sink)
        self._shares[name] = share
        return share.target

    def _open_draft(self, name: str, table: "Table") -> _Share:
        from ...write._table.staging import RowStager

        runs: list[Run] = []
        merger = self._merger

        def new_run() -> RunWriter:
            return self._new_run("draft", lambda writer, run: runs.append(run))

        staged_runs: loops.Target
        if table._partition_by:
            staged_runs = loops.Buffer(
                self._codec, min(_MOST_SORTED, 1 + self._memory // sorts_rows(self._job)), 1, new_run
            )
            add = staged_runs.add
            drafter = RowStager(table, lambda folder, data: add(folder, (folder, data)), lambda: _key_of(merger))
        else:
            staged_runs = loops.ResultWriter(self._codec, new_run(), merger)
            drafter = RowStager(table, staged_runs.add, lambda: _key_of(merger))

        def complete() -> TaskOutput:
            columns = drafter.summary()
            staged_runs.finish()
            kept = tuple(run for run in runs if run.index_offset or table._has_empty_parts)
            return TaskOutput(name, staged_runs=kept, columns=columns)

        target = loops.CallTarget(self._codec, drafter.write)
        target.keeps_widths = table._keeps_widths
        return _Share(target, complete)

    def _open_part(self, name: str, sink: "Sink") -> _Share:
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

        # Where `write` is a target's own, pairs reach it with no Python call between.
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

        return _Share(target, complete)


def _key_of(merger: loops.Merger | None) -> bytes:
    return b"" if merger is None else merger.encoded_key

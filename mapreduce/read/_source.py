"""The protocol of all sources: `shards` and `records`, with hooks through which a source can do better."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from .._shuffle.misuse import brief
from ..errors import InputError, blaming
from ._place import Place

LARGEST_SHARD = 64 << 20


class Piece(NamedTuple):
    """A range of one input. A map task's shard is one piece, or several small ones."""

    input: int
    path: str | None  # as the user knows it
    location: str  # where the bytes are: elsewhere for a pipe
    start: int
    end: int
    weight: int  # about how many bytes of records it holds
    detail: Any = None  # the source's own


class Batch(NamedTuple):
    """Records that were read together. One call and one position for many keeps reading cheap."""

    records: list[Any]
    locate: Callable[[int], Place]  # of the record at an index
    done: float = 0.0  # the share of the piece that has been read


class Planning(NamedTuple):
    """What a source may use in the caller."""

    new_spool: Callable[[], str]  # a name in scratch space
    resuming: bool


Reject = Callable[[Place, str], None]  # takes a record that does not parse; raises unless it may be skipped


def cannot_resume(what: str) -> InputError:
    return InputError(f"`resume` cannot be used with {what}: a later job could not tell that it is the same")


class Source:
    """Subclass this, and write `shards` and `records`. The instance is pickled to the workers."""

    _gives_pairs = False  # a two-argument map gets a key and a value, not a path and a record
    _escapes_bytes = False  # its text may hold lone surrogates that stand for undecodable bytes

    def shards(self) -> Iterable[Any]:
        """Small picklable descriptions of the input's parts, in input order. Runs in the caller."""
        raise NotImplementedError(f"{type(self).__name__} must define shards()")

    def records(self, shard: Any) -> Iterable[Any]:
        """The records of one part, the same on every call. Runs in a worker."""
        raise NotImplementedError(f"{type(self).__name__} must define records(shard)")

    def fingerprint(self) -> Any:
        """Any picklable value that changes when the data does. `resume` refuses a source without one."""
        return None

    def _survey(self, index: int, planning: Planning) -> list[Piece]:
        """The input in its natural parts, such as files."""
        if planning.resuming and self.fingerprint() is None:
            raise cannot_resume(f"a {type(self).__name__} that has no fingerprint()")
        return [Piece(index, None, "", 0, 0, LARGEST_SHARD, shard) for shard in self.shards()]

    def _cut(self, whole: Piece, shares: Sequence[float]) -> list[Piece]:
        """Cut a part near these ascending fractions of itself, where it can be cut."""
        return [whole]

    def _identify(self, piece: Piece) -> Any:
        """What must be unchanged for a task's earlier work to be used again."""
        return piece.detail, self.fingerprint()

    def _read(self, piece: Piece, reject: Reject) -> Iterator[Batch]:
        # One at a time: the generator may yield one object again and again, changed.
        locate = partial(_place_in_shard, brief(piece.detail))
        with blaming(f"{type(self).__name__}.records({brief(piece.detail)})"):
            for number, record in enumerate(self.records(piece.detail), 1):
                yield Batch([record], partial(locate, number))


class Batched(Source):
    """A source that defines the hooks, which give it `shards` and `records`."""

    def shards(self) -> Iterable[Any]:
        return self._survey(0, Planning(_no_spool, resuming=False))

    def records(self, shard: Any) -> Iterable[Any]:
        return (record for batch in self._read(shard, _refuse) for record in batch.records)


def _no_spool() -> str:
    raise InputError("what can be read only once has no shards; give it to a job as one of its `inputs`")


def _refuse(place: Place, reason: str) -> None:
    raise InputError(f"{place.exact()}: {reason}")


def _place_in_shard(shard: str, number: int, index: int) -> Place:
    return Place(None, note=f"record {number + index} of shard {shard}")

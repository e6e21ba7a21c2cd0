"""List the files of a job's sources, and have them cut into shards."""

import os
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from ..errors import BadFileError
from ..read._source import InputSplit, ListingContext
from .job import Job
from .messages import BadFile, Shard
from .shards import ShardingBasis, plan_shards


class Inputs(NamedTuple):
    """What a job reads."""

    files: list[InputSplit]  # each is a whole file, or another natural part of a source
    bad_files: list[BadFile]  # that `skip_bad_files` left out while they were listed

    def locations(self, excluding: Collection[str]) -> list[str]:
        """Return where the bytes of the built-in sources' files are."""
        return [file.location for file in self.files if file.location and file.location not in excluding]

    def named_by_user_sources(self) -> list[str]:
        """Return the local files that the user's own sources say they read."""
        paths = []
        for file in self.files:
            if not file.location:
                path = file.detail.location if isinstance(file.detail, InputSplit) else file.path
                if path and os.path.isfile(path):
                    paths.append(path)
        return paths


def list_inputs(
    job: Job, new_spool: Callable[[], str], follow_pipe: Callable[[str], tuple[str, bool]] | None
) -> Inputs:
    """List every source's files, in input order."""
    inputs = Inputs([], [])

    def skip_file(index: int, path: str, reason: str) -> None:
        inputs.bad_files.append(BadFile(index, path, reason))

    for index, source in enumerate(job.sources):
        planning = ListingContext(new_spool, partial(skip_file, index) if job.skip_bad_files else None, follow_pipe)
        for number, file in enumerate(source._list_input_files(index, planning)):
            inputs.files.append(file._replace(number=number))
    return inputs


def make_shards(
    job: Job, files: list[InputSplit], mappers: int, shard_size: int | None, basis: ShardingBasis | None
) -> list[Shard]:
    """Return the input of each map task. In a join no shard mixes two inputs, so a run shows whose values it has."""
    split_file, length_to_slice = partial(_split_file, job), partial(_length_to_slice, job)
    shards = plan_shards(split_file, files, mappers, shard_size, length_to_slice, basis=basis, waits=job.is_concurrent)
    if not isinstance(job.input_names[0], str):
        return shards
    return [
        tuple(splits) for shard in shards for _, splits in groupby(shard, lambda split: job.input_names[split.input])
    ]


def _split_file(job: Job, file: InputSplit, fractions: Sequence[float]) -> list[InputSplit]:
    splitting = job.sources[file.input]._split_capability
    if splitting is None:
        return [file]
    try:
        return splitting.split(file, fractions)
    except BadFileError as error:
        if not job.skip_bad_files:
            raise error.fatal() from None
        return [file]  # and its task will find it bad


def _length_to_slice(job: Job, file: InputSplit) -> int | None:
    slicing = job.sources[file.input]._slice_capability
    if slicing is None:
        return None
    try:
        return slicing.text_length(file)
    except BadFileError:  # which `_split_file` or the file's task will find too
        return None

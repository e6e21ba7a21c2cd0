"""Read a source piece by piece as a job's tasks would, but with no job, to be quick."""

import os
import tempfile
from itertools import count

from mapreduce._fs.files import NewFile
from mapreduce._plan.outcomes import BoundariesPayload, Outcome
from mapreduce._plan.shards import plan_shards
from mapreduce._plan.survey_stages import Findings
from mapreduce.read._source import Planning


def shards_of(source, files, mappers, size):
    """Plan the shards of a source that can be split, as a job would."""
    slicing = source._slice_capability
    text_length = slicing.text_length if slicing else lambda file: None
    return plan_shards(source._split_capability.split, files, mappers, size, text_length)


def pieces_of(source, size, threads=1):
    wholes = [whole._replace(number=at) for at, whole in enumerate(source._list_input_files(0, Planning(None)))]
    planned = [piece for shard in shards_of(source, wholes, 2, size) for piece in shard]
    effects = tuple(
        (0, piece.number, piece.start, source._split_capability.state_transitions(piece))
        for piece in planned
        if piece.states
    )
    findings = Findings(None, lambda stage: [Outcome(BoundariesPayload(effects))])
    for piece in planned:
        yield from _slices(source, piece, threads) if piece.slicing else [findings.added_to(piece, "map")]


def _slices(source, whole, threads):
    slicer = source._slice_capability.open_slicer(whole, threads)
    with tempfile.TemporaryDirectory() as directory:
        for number in count():
            made = slicer.write(NewFile(os.path.join(directory, str(number))))
            yield whole._replace(slice=made)
            if made.is_last:
                return

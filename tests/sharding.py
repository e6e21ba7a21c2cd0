"""Divide a source into input splits as a job would, but without running one, which is much quicker."""

import os
import tempfile
from itertools import count

from mapreduce._fs.files import NewFile
from mapreduce._plan.outcomes import BoundariesPayload, Outcome
from mapreduce._plan.scan_stages import Findings
from mapreduce._plan.shards import plan_shards
from mapreduce.read._splits import ListingContext


def splits_of(source, size, threads=1):
    """Yield the splits that a job's maps would read with this `shard_size`."""
    listed = source._list_input_files(0, ListingContext(None))
    input_files = [input_file._replace(number=number) for number, input_file in enumerate(listed)]
    splitting = source._split_capability
    slicing = source._slice_capability
    text_length = slicing.text_length if slicing else lambda input_file: None
    splits = [split for shard in plan_shards(splitting.split, input_files, 2, size, text_length) for split in shard]
    effects = tuple(
        (0, split.number, split.start, splitting.state_transitions(split)) for split in splits if split.states
    )
    findings = Findings(None, lambda stage: [Outcome(BoundariesPayload(effects))] if stage == "boundaries" else [])
    for split in splits:
        if split.slicing:
            yield from _slices(slicing.open_slicer(split, threads), split)
        else:
            yield findings.added_to(split, "map")


def _slices(slicer, input_file):
    with tempfile.TemporaryDirectory() as directory:
        for number in count():
            written = slicer.write(NewFile(os.path.join(directory, str(number))))
            yield input_file._replace(slice=written)
            if written.is_last:
                return

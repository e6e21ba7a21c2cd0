"""Have a source build only the fields that a job's map uses."""

from ..._plan.job import Job
from ..._serialize.used_fields import used_fields
from ...read._source import Source


def source_for_map(job: Job, index: int) -> Source:
    """Return the source of one of a job's inputs, which may leave out the fields that its map is proven not to use."""
    source = job.sources[index]
    if job.skip_bad_files and not source._reads_unbuilt_fields:  # which files are skipped must not depend on the map
        return source
    fields = used_fields(job.maps[index], position=int(job.map_takes_two[index]), setup=job.setup)
    if fields is None:
        return source
    return source._building_only(fields)

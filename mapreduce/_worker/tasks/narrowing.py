"""Have a source build only the fields that a job's map uses."""

from ..._plan.job import Job
from ..._plan.task_code import MapCode
from ...read._source import Source


def source_for_map(job: Job, index: int) -> Source:
    """Return the source of one of a job's inputs, which may leave out the fields that its map is proven not to use."""
    source, function = job.sources[index], job.maps[index]
    if isinstance(function, MapCode) and function.takes_columns:
        source = source._giving_columns()
    if type(source)._building_only is Source._building_only:  # its records have no fields to leave out
        return source
    if job.skip_bad_files and not source._reads_unbuilt_fields:  # which files are skipped must not depend on the map
        return source
    if isinstance(function, MapCode):
        fields = function.fields
    else:
        from ..._serialize.used_fields import used_fields  # which the caller need not load before it starts its workers

        fields = used_fields(function, position=int(job.map_takes_two[index]), setup=job.setup)
    if fields is None:
        return source
    return source._building_only(fields)


def job_to_list(job: Job) -> Job:
    """Return the job whose inputs the caller lists, so that it copies no column of a data frame that is not used."""
    if job.skip_bad_records:  # a skipped record is shown whole
        return job
    sources = (
        source_for_map(job, index) if source._copies_fields else source for index, source in enumerate(job.sources)
    )
    return job._replace(sources=tuple(sources))

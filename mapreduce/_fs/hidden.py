"""The names that directory listings and wildcards skip: dot files, and the bookkeeping of known tools.

Any other name is data, even if it starts with an underscore, as `_DSC1.jpg` and `__init__.py` do.
"""

import re

from . import names

RULE = "dot files and markers such as _SUCCESS are skipped"

_MARKERS = frozenset(
    {
        names.SUCCESS,
        names.PUBLISHING,
        names.CACHE_DIR,
        names.RESUME_DIR,
        # Hadoop, Spark and Parquet
        "_temporary",
        "__magic",
        "_spark_metadata",
        "_metadata",
        "_common_metadata",
        # Delta Lake
        "_delta_log",
        "_change_data",
        "_symlink_format_manifest",
        # Hive and Impala
        "_metadata_acid",
        "_orc_acid_version",
        "_impala_insert_staging",
    }
)
# The commit files of Databricks and the unfinished output of Hive's tasks.
_NUMBERED_MARKER = r"_(started_|committed_(vacuum)?)\d+|_(task_)?tmp\.(-ext-)?\d[\d_]*"
_FOLDER_PLACEHOLDER = "_$folder$"  # an empty object that Hadoop puts beside a directory in a bucket


def is_hidden(name: str) -> bool:
    """Return whether listings and wildcards skip a file or directory of this name."""
    return (
        name in _MARKERS
        or name.startswith((".", names.SCRATCH_PREFIX))
        or name.endswith(_FOLDER_PLACEHOLDER)
        or (name.startswith("_") and re.fullmatch(_NUMBERED_MARKER, name) is not None)
    )

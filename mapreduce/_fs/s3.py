"""List, copy and remove objects in S3, where s3fs's own ways fall short. A directory's path here ends in a slash."""

import math
from contextlib import suppress
from typing import Any

_COPY_BLOCK = 50 << 20  # s3fs's own
_MOST_BLOCKS = 10_000
_MOST_KEYS_TO_DELETE = 1000  # in one request


def is_s3(system: Any) -> bool:
    """Return whether an fsspec file system is that of s3fs."""
    return hasattr(system, "call_s3")


def _bucket_and_prefix(s3: Any, directory: str) -> tuple[str, str]:
    """Split a directory's path. The ARN of an access point, which stands for a bucket, has a slash of its own."""
    bucket = s3.split_path(directory.rstrip("/"))[0]
    return bucket, directory[len(bucket) + 1 :]


def copy_options(size: int) -> dict[str, int]:
    """Return the options with which s3fs can copy an object of this size. Its usual blocks reach only 488 GiB."""
    if size <= _COPY_BLOCK * _MOST_BLOCKS:
        return {}
    return {"block": math.ceil(size / _MOST_BLOCKS)}


def objects_below(s3: Any, directory: str, deep: bool) -> dict[str, Any]:
    """Describe what a directory holds, by relative path: all objects if `deep`, or else its own files and folders."""
    bucket, prefix = _bucket_and_prefix(s3, directory)
    request = {"Bucket": bucket, "Prefix": prefix}
    if not deep:
        request["Delimiter"] = "/"
    infos = {}
    while True:
        page = s3.call_s3("list_objects_v2", **request, **s3.req_kw)
        for entry in page.get("Contents", ()):
            infos[entry["Key"][len(prefix) :]] = entry | {"type": "file", "size": entry["Size"]}
        for entry in page.get("CommonPrefixes", ()):
            infos[entry["Prefix"][len(prefix) :]] = {"type": "directory"}
        if not page.get("IsTruncated"):
            return infos
        request["ContinuationToken"] = page["NextContinuationToken"]


def remove_objects(s3: Any, directory: str) -> None:
    """Remove every object below a directory, and abort the unfinished uploads there."""
    bucket, prefix = _bucket_and_prefix(s3, directory)
    with suppress(OSError):  # a policy may not allow it
        # A killed attempt's unfinished upload shows in no listing, and is billed.
        for upload in s3.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=prefix).get("Uploads", ()):
            if upload["Key"].startswith(prefix):
                s3.call_s3("abort_multipart_upload", Bucket=bucket, Key=upload["Key"], UploadId=upload["UploadId"])
    keys = [{"Key": prefix + name} for name in objects_below(s3, directory, deep=True)]
    for start in range(0, len(keys), _MOST_KEYS_TO_DELETE):
        batch = keys[start : start + _MOST_KEYS_TO_DELETE]
        if s3.call_s3("delete_objects", Bucket=bucket, Delete={"Objects": batch}).get("Errors"):
            raise OSError("some objects could not be removed")

"""What s3fs does not do as we need it. A directory's path here ends in a slash."""

import math
from contextlib import suppress
from typing import Any

_COPY_BLOCK = 50 << 20  # s3fs's own
_MOST_BLOCKS = 10_000


def is_s3(system: Any) -> bool:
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
    bucket, prefix = _bucket_and_prefix(s3, directory)
    request, found = {"Bucket": bucket, "Prefix": prefix} | ({} if deep else {"Delimiter": "/"}), {}
    while True:
        page = s3.call_s3("list_objects_v2", **request, **s3.req_kw)
        for entry in page.get("Contents", ()):
            found[entry["Key"][len(prefix) :]] = entry | {"type": "file", "size": entry["Size"]}
        found |= {entry["Prefix"][len(prefix) :]: {"type": "directory"} for entry in page.get("CommonPrefixes", ())}
        if not page.get("IsTruncated"):
            return found
        request["ContinuationToken"] = page["NextContinuationToken"]


def remove_objects(s3: Any, directory: str) -> None:
    bucket, prefix = _bucket_and_prefix(s3, directory)
    with suppress(OSError):  # a policy may not allow it
        # A killed attempt's unfinished upload shows in no listing, and is billed.
        for upload in s3.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=prefix).get("Uploads", ()):
            if upload["Key"].startswith(prefix):
                s3.call_s3("abort_multipart_upload", Bucket=bucket, Key=upload["Key"], UploadId=upload["UploadId"])
    keys = [{"Key": prefix + name} for name in objects_below(s3, directory, deep=True)]
    for at in range(0, len(keys), 1000):
        if s3.call_s3("delete_objects", Bucket=bucket, Delete={"Objects": keys[at : at + 1000]}).get("Errors"):
            raise OSError("some objects could not be removed")

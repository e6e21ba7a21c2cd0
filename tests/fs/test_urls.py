"""File URLs, and the ARNs of S3's access points."""

from pathlib import Path

import s3fs
from support import records

from mapreduce import read


def test_a_file_url_is_decoded(file, tmp_path):
    url = Path(file("spaced", "a b.txt")).as_uri()
    assert records(url) == records(url.replace("file://", "file://localhost")) == ["spaced"]
    file("literal", "k=x%20y/a.txt")
    assert records(f"file://{tmp_path}/k=x%20y") == records(f"file://{tmp_path}/k=x%20y/*.txt") == ["literal"]


def test_an_access_point_stands_for_a_bucket(s3, bucket, monkeypatch):
    async def through_access_point(system, method, *arguments, **options):
        assert options["Bucket"] == arn
        return await call(system, method, *arguments, **options | {"Bucket": bucket.removeprefix("s3://")})

    arn, call = "arn:aws:s3:us-east-1:123456789012:accesspoint/logs", s3fs.S3FileSystem._call_s3
    s3.pipe({f"{bucket}/d/a": b"a", f"{bucket}/d/b": b"b"})
    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", through_access_point)
    monkeypatch.setattr(s3fs.S3FileSystem, "call_s3", s3fs.core.sync_wrapper(through_access_point))
    for pattern in ("", "/d", "/d/*"):
        assert records(read.lines(f"s3://{arn}{pattern}")) == ["a", "b"]
    assert records(f"s3://{arn}/d/a") == ["a"]

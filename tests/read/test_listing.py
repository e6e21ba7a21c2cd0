"""Which files a directory, a glob or an archive means."""

import io
import os
import shutil
import stat
import subprocess
import tarfile
import zipfile

import pytest
from support import records

from mapreduce import InputError, read

DATA = ["_DSC1.jpg", "__init__.py", "_drafts/a.jpg", "_metadata.csv", "b.jpg", "mapreduce-cache.txt"]
MARKERS = [
    ".notes",
    "_SUCCESS",
    "_committed_123",
    "_common_metadata",
    "_delta_log/0.json",
    "_metadata",
    "_spark_metadata/0",
    "_started_123",
    "_temporary/0/c.jpg",
    "x_$folder$",
]


def packed(directory, kind):
    """Pack a directory with the system's own tool, keeping its symbolic links."""
    if not shutil.which(kind):
        pytest.skip(f"needs {kind}")
    archive = f"{directory}.{kind}"
    command = ["tar", "cf", archive, "."] if kind == "tar" else ["zip", "-qry", archive, "."]
    subprocess.run(command, cwd=directory, check=True, env=os.environ | {"COPYFILE_DISABLE": "1"})
    return archive


@pytest.fixture(params=["directory", "tar", "zip"])
def root(request, tmp_path):
    """A function that gives the directory `d`, or an archive of it."""
    return lambda: str(tmp_path / "d") if request.param == "directory" else packed(tmp_path / "d", request.param)


def lines_by_name(inline, path):
    pairs = inline(lambda name, line: [(os.path.relpath(name, path), line)], inputs=path)
    return list(pairs)


def test_only_dot_files_and_known_markers_are_skipped(file, root):
    for name in DATA + MARKERS:
        file(name, f"d/{name}")
    assert records(root()) == DATA


def test_wildcards_match_names_that_start_with_an_underscore(file, tmp_path):
    for name in DATA + MARKERS:
        file(name, f"d/{name}")
    assert records(read.paths(f"{tmp_path}/d/*.jpg")) == [f"{tmp_path}/d/_DSC1.jpg", f"{tmp_path}/d/b.jpg"]
    assert records(f"{tmp_path}/d/**/*.py") == ["__init__.py"]
    assert records(f"{tmp_path}/d/**/*.jpg") == ["_DSC1.jpg", "_drafts/a.jpg", "b.jpg"]
    assert records(f"{tmp_path}/d/*") == DATA
    assert records(f"{tmp_path}/d/[bx]*") == ["b.jpg"]
    assert records(f"{tmp_path}/d/_delta_log/*") == ["_delta_log/0.json"]


def test_a_file_with_symbolic_links_is_read_once(inline, file, tmp_path, root):
    for name in ("b.log", "old/c.log", ".store/d.log", ".store/inner/e.log"):
        file(name, f"d/{name}")
    links = {
        "a.log": "b.log",
        "current.log": "a.log",
        "latest": "old",
        "through.log": "latest/c.log",
        "old/up.log": "../b.log",
        "first.log": ".store/d.log",
        "second.log": ".store/d.log",
        "shown": ".store/inner",
        ".broken": "/nowhere",
    }
    for name, target in links.items():
        (tmp_path / "d" / name).symlink_to(target)
    assert lines_by_name(inline, root()) == [
        ("b.log", "b.log"),
        ("first.log", ".store/d.log"),
        ("old/c.log", "old/c.log"),
        ("shown/e.log", ".store/inner/e.log"),
    ]


def test_a_glob_reads_a_file_once_through_any_link_that_it_matches(file, tmp_path):
    (tmp_path / "current.log").symlink_to(file("line", "app.log"))
    assert records(f"{tmp_path}/*.log") == records(f"{tmp_path}/cur*") == ["line"]


def test_hard_links_are_separate_files(file, tmp_path, root):
    os.link(file("same", "d/a"), tmp_path / "d/b")
    assert records(root()) == ["same", "same"]


def test_a_hard_link_in_a_tar_keeps_the_content_of_a_replaced_member(inline, file, tmp_path):
    os.link(file("old", "d/a"), tmp_path / "d/b")
    (tmp_path / "d/c").symlink_to("a")
    with tarfile.open(path := str(tmp_path / "d.tar"), "w") as archive:
        archive.add(tmp_path / "d", ".")
        archive.add(file("new"), "a")
    assert lines_by_name(inline, path) == [("a", "new"), ("b", "old")]


def zip_of(members, system=3, mode=stat.S_IFREG):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            info = zipfile.ZipInfo(name)
            info.create_system, info.external_attr = system, mode << 16
            archive.writestr(info, data)
    return content.getvalue()


def test_backslashes_separate_folders_in_a_zip_from_windows(inline, file):
    members = {"t\\": "", "t\\day=1\\a.csv": "n\n1\n", "t\\_temporary\\0\\a.csv": "n\n2\n"}
    assert records(read.csv(file(zip_of(members, system=0), "windows.zip"))) == [{"n": "1", "day": 1}]
    assert lines_by_name(inline, file(zip_of({"a\\.b": "x"}), "unix.zip")) == [("a\\.b", "x")]


@pytest.mark.parametrize("target", ["a", "missing", "../outside", "/absolute"])
def test_a_broken_link_in_an_archive_does_not_skip_its_other_members(file, target):
    path = file(zip_of({"a": target}, mode=stat.S_IFLNK), "a.zip")
    with pytest.raises(InputError, match="its member a is a link to something that the archive does not hold"):
        records(path, skip_bad_files=1)


@pytest.mark.parametrize(("offset", "value", "reason"), [(10, 9, "compressed with Deflate64"), (8, 1, "encrypted")])
def test_a_zip_that_we_cannot_read_is_not_a_bad_file(file, offset, value, reason):
    content = bytearray(zip_of({"a": "x"}))
    content[content.index(b"PK\1\2") + offset] = value
    for allowed in (0, 1):
        with pytest.raises(InputError, match=rf"a\.zip: its member a is {reason}.*unpack the archive$"):
            records(file(bytes(content), "a.zip"), skip_bad_files=allowed)

"""A job that reports a failure has published nothing, and what cannot be committed is refused first."""

import errno
import itertools
import os
from pathlib import Path

import pytest
from support import keep, records

from mapreduce import StorageError, emit_to, read, write
from mapreduce._fs import local
from mapreduce._fs.local import LocalStore
from mapreduce.write import _publish

OUTPUTS = ["a.jsonl", "directory", "table", "z.jsonl"]


@pytest.fixture
def job(inline, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)

    def write_everywhere(word, place):
        sides = {
            "a.jsonl": write.table(place / "a.jsonl", overwrite=True),
            "directory": write.lines(place / "directory", overwrite=True),
            "table": write.table(place / "table", "jsonl", partition_by="value", overwrite=True),
            "z.jsonl": write.table(place / "z.jsonl", overwrite=True),
        }

        def to_each(item):
            for name in OUTPUTS:
                emit_to(name, None, item)

        inline(to_each, inputs=read.items([word]), side_outputs=sides)

    return write_everywhere


def _files(place):
    return {str(path.relative_to(place)): path.read_text() for path in place.rglob("*") if path.is_file()}


@pytest.mark.parametrize("exists", [False, True], ids=["new", "overwrite"])
@pytest.mark.slow
def test_an_error_at_each_step_leaves_the_outputs_as_the_job_reports(job, tmp_path, monkeypatch, exists):
    def failing_once(method):
        def call(*arguments, **options):
            nonlocal left
            left -= 1
            if left == -1:
                raise OSError(errno.EIO, "Input/output error")
            return method(*arguments, **options)

        return call

    def armed(publishers, publish=_publish.publish):
        with monkeypatch.context() as patch:
            for name in ("move", "put", "delete", "create", "make_directory", "sync_directory"):
                patch.setattr(LocalStore, name, failing_once(getattr(LocalStore, name)))
            return publish(publishers)

    job("new", tmp_path / "wanted")
    outcomes = set()
    for step in itertools.count():
        place, left = tmp_path / str(step), step
        if exists:
            job("old", place)
        before = _files(place)
        with monkeypatch.context() as patch:
            patch.setattr(_publish, "publish", armed)
            try:
                job("new", place)
                outcome, wanted = "succeeded", _files(tmp_path / "wanted")
            except StorageError:
                outcome, wanted = "failed", before
        assert {name: text for name, text in _files(place).items() if "-lock-" not in name} == wanted, step
        outcomes.add(outcome)
        if left >= 0:
            break
    assert outcomes == {"failed", "succeeded"}


@pytest.mark.parametrize("exists", [False, True], ids=["new", "overwrite"])
@pytest.mark.parametrize("refused", OUTPUTS)
def test_an_output_that_refuses_its_rename_takes_the_others_back(job, tmp_path, monkeypatch, refused, exists):
    def replace(source, target, real=os.replace):
        if target in (str(tmp_path / refused), str(tmp_path / refused / "_PUBLISHING")):
            raise OSError(errno.EBUSY, "Device or resource busy")  # as for a file that is mounted into a container
        real(source, target)

    if exists:
        job("old", tmp_path)
    before = _files(tmp_path)
    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(StorageError, match=r"cannot write in .* busy"):
        job("new", tmp_path)
    assert _files(tmp_path) == before


def test_a_read_only_partition_is_refused_before_the_commit(job, tmp_path, monkeypatch):
    job("old", tmp_path)
    before, folder = _files(tmp_path), tmp_path / "table/value=old"
    monkeypatch.setattr(os, "access", lambda path, mode, real=os.access: Path(path) != folder and real(path, mode))
    with pytest.raises(StorageError, match="value=old, which is read-only"):
        job("new", tmp_path)
    assert _files(tmp_path) == before


def test_another_users_parts_in_a_sticky_directory_are_refused_before_the_commit(job, tmp_path, monkeypatch):
    job("old", tmp_path)
    before = _files(tmp_path)
    (tmp_path / "directory").chmod(0o1777)
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.raises(StorageError, match="only its owner may remove"):
        job("new", tmp_path)
    assert _files(tmp_path) == before


def test_a_directory_with_a_parts_name_is_no_part(inline, file, tmp_path):
    file("", "out/_SUCCESS"), file("mine", "out/part-00000/notes")
    with pytest.raises(StorageError, match="no part of an earlier job"):
        inline(keep, inputs=read.items([1]), output=write.lines(tmp_path / "out", overwrite=True))


def test_a_name_that_is_too_long_is_refused_before_any_work(inline, tmp_path):
    with pytest.raises(StorageError, match="256 bytes, and the store takes 255"):
        inline(lambda item: 1 / 0, inputs=read.items([1]), output=write.lines(tmp_path, name="x" * 255 + "{}"))


def test_files_that_nfs_keeps_for_a_reader_do_not_stop_an_overwrite(job, file, tmp_path):
    job("old", tmp_path)
    for name in ("directory/.nfs123", "table/value=old/.nfs000000000a1b2c3d00000004"):
        file("old\n", name)
    job("new", tmp_path)
    assert (records(tmp_path / "directory"), records(tmp_path / "table")) == (["new"], ['{"value": "new"}'])


def test_a_directory_is_this_users_if_the_server_gives_new_files_its_owner(tmp_path, monkeypatch):
    (directory := tmp_path / "directory").mkdir(0o700)
    (tmp_path / "link").symlink_to(directory)
    monkeypatch.setattr(os, "getuid", lambda: directory.stat().st_uid + 1)  # as under root_squash
    assert local.is_own_directory(str(directory)) and not local.is_own_directory(str(tmp_path / "link"))
    directory.chmod(0o777)
    assert not local.is_own_directory(str(directory))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a directory away")
def test_another_users_directory_is_not_this_users(tmp_path):
    (directory := tmp_path / "directory").mkdir(0o700)
    os.chown(directory, 4321, -1)
    assert not local.is_own_directory(str(directory))


def test_the_cache_works_under_root_squash(inline, file, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: tmp_path.stat().st_uid + 1)
    assert records(file("a"), cache=tmp_path / "cache") == ["a"]

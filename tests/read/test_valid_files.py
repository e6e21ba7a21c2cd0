"""What `skip_bad_files` and `read.head` must not leave out."""

import errno

import pytest
from support import records

from mapreduce import InputError, read
from mapreduce._fs import local


@pytest.mark.parametrize("content", ["text".encode("utf-16"), "some text".encode("utf-16-le"), b"PAR1\0\0"])
def test_a_valid_file_of_another_kind_is_not_a_bad_file(file, content):
    with pytest.raises(InputError, match=r"Set `encoding`|Use read\.parquet"):
        records(file(content), skip_bad_files=1)


def test_head_does_not_stop_short_after_a_failed_read(file):
    def fail_once(*arguments):
        monkeypatch.undo()
        raise OSError(errno.EIO, "Input/output error")

    paths = [file("a\n", "a"), file("b\n", "b")]
    with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(InputError, match="Input/output error"):
        monkeypatch.setattr(local.LocalStore, "open", fail_once)
        records(read.head(read.lines(paths), 2))

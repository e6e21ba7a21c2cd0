"""zstd files with skippable frames, as pzstd writes them."""

import io
import random
import struct
import threading

import pytest
from support import records

from mapreduce import InputError
from mapreduce._compression import compressors, frames
from mapreduce._compression.zstd import zstd

LINES = [f"line {n}" for n in range(3000)]
TEXT = "".join(f"{line}\n" for line in LINES).encode()


def like_pzstd(text, magic=0x184D2A50, frame_bytes=5000):
    """Put a skippable frame, which holds its size, before each frame."""
    parts = [zstd.compress(text[at : at + frame_bytes]) for at in range(0, len(text), frame_bytes)]
    return b"".join(struct.pack("<III", magic, 4, len(part)) + part for part in parts)


@pytest.mark.parametrize("name", ["a.zst", "no-extension"])
@pytest.mark.parametrize("magic", [0x184D2A50, 0x184D2A5F])
def test_a_file_may_start_with_a_skippable_frame(file, name, magic):
    assert records(file(like_pzstd(TEXT, magic), name), shard_size=1000) == LINES
    with pytest.raises(InputError, match="skip_bad_files"):
        records(file(like_pzstd(TEXT, magic)[:-3], name))


def test_its_frames_are_decompressed_on_other_threads(monkeypatch):
    def recording(file, size):
        threads.append(threading.current_thread())
        return chunks(file, size)

    chunks, threads = compressors._zstd_chunks, []
    monkeypatch.setattr(compressors, "_zstd_chunks", recording)
    monkeypatch.setattr(frames, "_GATHERED", 1)
    assert b"".join(compressors.decompressed(io.BytesIO(like_pzstd(TEXT)), "a", 1 << 16, threads=2)) == TEXT
    assert len(threads) > 5 and threading.current_thread() not in threads


def test_frames_of_pzstds_size_are_cut_even_if_they_do_not_compress():
    content = like_pzstd(random.Random(0).randbytes(9 << 20), frame_bytes=8 << 20)
    pieces = list(frames.of_zstd(io.BytesIO(content)))
    assert len(pieces) == 2 and b"".join(pieces) == content


def test_a_window_that_is_too_large_is_not_a_bad_file(file):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    path = file(compressor.compress(TEXT) + compressor.flush(), "long.zst")
    with pytest.raises(InputError, match="zstd -d --long"):
        records(path, skip_bad_files=1)

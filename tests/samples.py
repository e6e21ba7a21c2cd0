"""Runs the code samples of a page of the manual."""

import os
import re
import subprocess
import sys

from support import ROOT

_BLOCK = re.compile(r"^```(\w+)(?: (\S+))?\n(.*?)^```$", re.M | re.S)


def run_samples(page, directory, rewrite=str):
    """Run a page's samples in `directory`, check what they print, and return how many ran.

    A `python` block must print the `text` block after it, and a `console` block is a transcript.
    A block with a file name after its language is saved under that name. `py` and `sh` are only shown.
    """
    env = os.environ | {"PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]}
    (directory / "LICENSE").write_text((ROOT / "LICENSE").read_text())

    def output(*command):
        done = subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True)
        assert done.returncode == 0, f"{command[-1]}\n{done.stderr}"
        return done.stdout

    blocks = _BLOCK.findall(rewrite(page.read_text()))
    ran = 0
    for (language, name, body), following in zip(blocks, [*blocks[1:], ("", "", "")], strict=False):
        if name:
            (directory / name).write_text(body)
        elif language == "python":
            (directory / "sample.py").write_text(body)
            assert output(sys.executable, "sample.py") == (following[2] if following[:2] == ("text", "") else "")
            ran += 1
        elif language == "console":
            for command, expected in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", body, re.M):
                assert output("bash", "-o", "pipefail", "-c", command) == expected
                ran += 1
    return ran

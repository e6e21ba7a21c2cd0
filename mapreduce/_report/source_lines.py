"""Name a line of the user's code and fetch its text, whether it is in a file or in a notebook's cell."""

import linecache
import os
import sys

from .._worker.tasks.time_samples import TimeSample
from ..errors import redact

_MOST_CHARACTERS = 200
_COMPREHENSIONS = ("<genexpr>", "<listcomp>", "<dictcomp>", "<setcomp>")


def describe_line(line: TimeSample) -> str:
    """Return the end of a sentence, such as "parse (job.py, line 12): “row = json.loads(text)”."."""
    place = f"{function_name(line)} ({_cell_name(line.file) or os.path.basename(line.file)}, line {line.line})"
    source = source_of(line)
    return f"{place}: “{source}”." if source else f"{place}."


def function_name(line: TimeSample) -> str:
    """Return the name of the line's function, without the functions around it. A comprehension is part of its own."""
    name = line.name
    while name.endswith(_COMPREHENSIONS) and "." in name:
        name = name.rpartition(".")[0].removesuffix(".<locals>")
    name = name.rpartition("<locals>.")[2]
    return "a lambda" if name == "<lambda>" else name


def location_of(line: TimeSample) -> str:
    """Return the line's file or cell, and its number."""
    return f"{_cell_name(line.file) or line.file}, line {line.line}"


def source_of(line: TimeSample) -> str:
    """Return the text of the line, or an empty string if this process cannot find it."""
    linecache.checkcache(line.file)  # which keeps a notebook's cells, although they are in no file
    text = redact(linecache.getline(line.file, line.line).strip())
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"


def _cell_name(file: str) -> str | None:
    """Return a name such as "cell In[3]" if this is the made-up file name of an IPython cell."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    format_name = getattr(getattr(shell, "compile", None), "format_code_name", None)
    label = format_name(file) if format_name else None
    return f"cell {label[1]}" if label else None

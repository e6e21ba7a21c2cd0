"""Print matching lines with their files, in input order:  python grep.py REGEX FILE..."""

import re
import sys

from mapreduce import run

pattern = re.compile(sys.argv[1])


def matches(path, line):
    if pattern.search(line):
        yield path, line


for path, line in run(matches, inputs=sys.argv[2:]):
    print(f"{path}:{line}")

"""Count words as in the MIT 6.5840 lab, into out/mr-out-N:  python wordcount_lab_style.py FILE..."""

import re
import sys
import time

from mapreduce import read, submit, write


def Map(filename, contents):
    return [(word, "1") for word in re.findall(r"[^\W\d_]+", contents)]


def Reduce(key, values):
    return f"{key} {len(list(values))}"


job = submit(Map, Reduce, n_reducers=10, inputs=read.files(sys.argv[1:]), output=write.lines("out", name="mr-out-{}"))
while not job.done():
    time.sleep(0.1)
print(len(job.result().paths), "files")

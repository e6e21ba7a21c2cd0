"""`mapreduce run --overwrite-partitions`, and what other flags do to a job file's `overwrite="partitions"`."""

import subprocess
import sys

import pytest
from partitioned_tables import day, rows_of

JOB = "from mapreduce import write\ndef map(line): yield None, dict(zip(('day', 'amount'), line.split()))\n"


@pytest.fixture
def run_job(tmp_path):
    def call(stdin, *options):
        command = [sys.executable, "-m", "mapreduce", "run", "job.py", "--backend", "inline", *options]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, cwd=tmp_path).stderr

    return call


def test_the_flag_keeps_other_partitions(run_job, file, tmp_path):
    file(JOB, "job.py")
    table = "-o", "table", "--table", "csv", "--partition-by", "day"
    assert run_job("mon 1\ntue 2\n", *table) == ""
    assert "--overwrite-partitions replaces only" in run_job("tue 3\n", *table)
    assert run_job("tue 3\n", *table, "--overwrite-partitions", "--overwrite") == ""
    assert rows_of(tmp_path / "table", "csv") == day("mon", "1") + day("tue", "3")
    assert "needs --partition-by" in run_job("", *table[:4], "--overwrite-partitions")


def test_no_flag_makes_a_job_files_table_lose_other_partitions(run_job, file, tmp_path):
    file(JOB + "output = write.table('table', 'csv', partition_by='day', overwrite='partitions')\n", "job.py")
    assert run_job("mon 1\n") == run_job("tue 2\n") == run_job("wed 3\n", "--overwrite") == ""
    assert "is not empty" in run_job("mon 4\n", "--head", "1")
    assert rows_of(tmp_path / "table", "csv") == day("mon", "1") + day("tue", "2") + day("wed", "3")

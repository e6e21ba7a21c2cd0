"""The flags of `mapreduce run` that type the cells of CSV."""

import subprocess
import sys


def run_job(tmp_path, text, *flags):
    """Run a job that prints the rows of its standard input. Return what it prints, and its errors."""
    (tmp_path / "job.py").write_text("def map(row):\n    print(row)\n")
    command = [sys.executable, "-m", "mapreduce", "run", "job.py", "--format", "csv", *flags]
    done = subprocess.run(command, input=text, capture_output=True, text=True, cwd=tmp_path)
    return done.stdout, done.stderr


def test_types_and_spellings_of_a_pipe(tmp_path):
    flags = ["--no-header", "--types", "infer,1=decimal", "--columns", "2,1,0", "--null", "NA", "--null", "-"]
    flags += ["--decimal", ",", "--thousands", ".", "--formats", "2=%b %d, %Y", "--delimiter", ";"]
    output, errors = run_job(tmp_path, "1;1.250,50;Mar 1, 2024\n2,5;NA;-\n", *flags)
    assert output == "[datetime.date(2024, 3, 1), Decimal('1250.50'), 1.0]\n[None, None, 2.5]\n", errors


def test_an_error_names_the_flag(tmp_path):
    _, errors = run_job(tmp_path, "a;b\n1;12,5\n", "--types", "b=float")
    assert "To take it, set --decimal to ','" in errors

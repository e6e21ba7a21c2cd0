"""Run the command, for `python -m mapreduce`."""

from ._cli.main import main

main()

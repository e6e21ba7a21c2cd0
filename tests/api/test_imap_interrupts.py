"""`imap` under Ctrl-C, at exit, and in a real Jupyter kernel."""

import os
import signal

import pytest
from support import is_alive, notes, wait_until

STUCK = """
    import os, sys, threading
    from mapreduce import imap
    from support import note
    def work(n):
        note(sys.argv[1], os.getpid())
        threading.Event().wait()
    list(imap(work, range(9), 2))
"""


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_a_signal_leaves_nothing(script, trace, number):
    caller = script.start(STUCK, trace, start_new_session=True)
    wait_until(lambda: len(notes(trace)) == 2 and all(notes(trace)))
    caller.send_signal(number)
    assert caller.wait(30) == -number
    assert not any(is_alive(int(pid)) for pid in notes(trace))


def test_a_program_may_end_in_the_middle(script):
    source = "import itertools, mapreduce; results = mapreduce.imap(str, itertools.count(), 1); print(next(results))"
    done = script.run(source)
    assert (done.returncode, done.stdout, done.stderr) == (0, "0\n", "")


NOTEBOOK = """
import collections, os, threading
from mapreduce import Pool, context, emit, imap, read, run
from support import meet, note
Word = collections.namedtuple("Word", "text")
pool = Pool(2, setup=os.getpid)

def work(word):
    print("got", word.text)
    meet("met", 2)
    if word.text == "stuck":
        note("trace", os.getpid())
        threading.Event().wait()
    return word, context().state
"""


@pytest.mark.slow
def test_an_interrupt_in_a_real_jupyter_kernel(tmp_path, trace, scratch):
    from jupyter_client import KernelManager

    (tmp_path / "met").mkdir()
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"))
    variables = {"IPYTHONDIR": str(tmp_path), "PYTHONPATH": os.path.dirname(os.path.dirname(__file__))}
    manager.start_kernel(cwd=tmp_path, env=os.environ | variables)
    client = manager.blocking_client()

    def execute(cell, interrupt_after=()):
        """Run a cell, and interrupt it once it has printed these texts. Return its output, and its error's name."""
        printed, awaited = [], set(interrupt_after)

        def on_message(message):
            if message["content"].get("name") == "stdout":
                printed.append(message["content"]["text"])
                if awaited and all(text in "".join(printed) for text in awaited):
                    awaited.clear()
                    manager.interrupt_kernel()

        reply = client.execute_interactive(cell, output_hook=on_message, timeout=60, stop_on_error=False)
        return "".join(printed), reply["content"].get("ename")

    try:
        client.start_channels()
        client.wait_for_ready(60)
        assert execute(NOTEBOOK) == ("", None)
        loop = "for word, idle in imap(work, [Word('quick'), Word('stuck')], backend=pool): print(type(word) is Word)"
        printed, error = execute(loop, interrupt_after=["True", "got stuck"])
        assert error == "KeyboardInterrupt" and "got quick" in printed
        assert len(list(scratch.glob("mapreduce-*"))) == 1  # the Pool's own
        assert execute("print(list(imap(lambda n: context().state == idle, [0], backend=pool)))") == ("[True]\n", None)

        # The same for `run`, whose other worker has nothing to do.
        stuck = "lambda n: (note('trace', os.getpid()), threading.Event().wait())"
        execute("both = {state for _, state in imap(work, [Word('a'), Word('b')], backend=pool)}")
        report = "lambda status: status.maps.tasks_running and print('running')"
        cell = f"run({stuck}, inputs=read.items([0]), backend=pool, progress={report})"
        assert execute(cell, interrupt_after=["running"])[1] == "KeyboardInterrupt"
        assert execute("print(next(imap(lambda n: context().state, [0], backend=pool)) in both)") == ("True\n", None)
        assert not any(is_alive(int(pid)) for pid in notes(trace) if pid)
        assert execute("pool.close()") == ("", None)
    finally:
        client.stop_channels()
        manager.shutdown_kernel()

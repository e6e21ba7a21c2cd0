"""Jobs as people write them: in a script, with `python -c`, in a notebook, under a debugger."""

import os
import subprocess
import sys

import pytest


def test_a_script_needs_no_guard_and_keeps_its_classes(script, file):
    out = script.output(
        """
        from dataclasses import dataclass
        from typing import NamedTuple
        from mapreduce import emit, run
        print("top")
        scale = 1

        class Key(NamedTuple):
            word: str

        @dataclass
        class Value:
            key: Key
            def scaled(self):
                return scale

        result = run(lambda line: emit(Key(line), Value(Key(line))), lambda key, values: list(values))
        (key, values), = result
        scale = 5
        print(type(key) is Key, {type(v) for v in values} == {Value}, type(values[0].key) is Key, values[0].scaled())
        print(result.stats.shuffled_bytes < 50 * len(values))
        """,
        file("a\n" * 1000),
    )
    assert out == "top\nTrue True True 5\nTrue\n"


def test_python_dash_c(file):
    code = "from mapreduce import *; print(dict(run(lambda line: emit_keys(line.split(), 1), sum)))"
    assert subprocess.check_output([sys.executable, "-c", code, file("a a")], text=True) == "{'a': 2}\n"


def test_a_second_run_sees_a_changed_global_and_directory(script, file):
    file("one", "a/in.txt"), file("two", "b/in.txt")
    out = script.output("""
        import os
        from mapreduce import emit, run
        def label(line):
            emit(line, (weight, open("in.txt").read()))
        for weight, directory in enumerate(["a", "../b"]):
            os.chdir(directory)
            print(list(run(label, inputs="in.txt")))
    """)
    assert out == "[('one', (0, 'one'))]\n[('two', (1, 'two'))]\n"


def test_changes_to_the_users_own_modules_reach_the_workers(script, file):
    file("RATE = 1\nNAMES = []\nUNSET = object()\nclass Limits:\n    most = 1\n", "config.py")
    file(
        "import threading, config\nfrom config import UNSET\nlock, OFFSET = threading.Lock(), 0\n"
        "def scale(n, default=UNSET):\n"
        "    with lock: return n * config.RATE + OFFSET, config.NAMES, config.Limits.most, default is UNSET\n"
        "def mapper(n): yield scale(n)[0], scale(n)[1:]\n",
        "steps.py",
    )
    out = script.output("""
        import config, steps
        from mapreduce import read, run
        print(list(run(steps.mapper, inputs=read.items([2]))))
        config.RATE, config.Limits.most, steps.OFFSET = 5, 9, 100
        config.NAMES.append("a")
        print(list(run(steps.mapper, inputs=read.items([2]))))
    """)
    assert out == "[(2, ([], 1, True))]\n[(110, (['a'], 9, True))]\n"


def test_a_module_that_is_edited_under_the_job_is_not_mixed_in(script, file):
    file("VERSION = 'old'", "helper.py")
    done = script.run("""
        from mapreduce import context, emit, read, run
        from support import die
        def mapper(n):
            import helper
            emit(n, helper.VERSION)
            if n == 1 and context().attempt == 0:
                with open("helper.py", "w") as source:
                    source.write("VERSION = 'newer'")
                die()
        run(mapper, n_mappers=1, inputs=read.items(range(2)))
    """)
    assert "helper.py was edited while the job ran" in done.stderr


def test_functools_decorators_in_a_script(script):
    out = script.output("""
        import functools
        from mapreduce import emit, read, run
        @functools.cache
        def fib(n):
            return n if n < 2 else fib(n - 1) + fib(n - 2)
        @functools.singledispatch
        def size(item):
            return 1
        @size.register
        def _(items: list):
            return sum(map(size, items))
        class Lazy:
            @functools.cached_property
            def value(self):
                return 3
        print(list(run(lambda n: emit(fib(n), (size([1, [2, 3]]), Lazy().value)), inputs=read.items([80]))))
    """)
    assert out == "[(23416728348467685, (3, 3))]\n"


def test_functions_from_modules_that_cannot_be_imported_by_name(script, file):
    file("def mapper(n): yield n, 'by path'", "elsewhere/plugin.py")
    out = script.output("""
        import importlib.util, multiprocessing, sys
        from mapreduce import read, run
        def mapper(n):
            yield n, "spawned"
        def job(function=mapper):
            print(list(run(function, inputs=read.items([1]))), flush=True)
        if __name__ == "__main__":
            child = multiprocessing.get_context("spawn").Process(target=job)
            child.start(), child.join()
            spec = importlib.util.spec_from_file_location("plugin", "elsewhere/plugin.py")
            spec.loader.exec_module(sys.modules.setdefault("plugin", importlib.util.module_from_spec(spec)))
            job(sys.modules["plugin"].mapper)
    """)
    assert out == "[(1, 'spawned')]\n[(1, 'by path')]\n"


def test_utf_8_whatever_the_locale(script, file, tmp_path):
    source = """
        from mapreduce import emit, run
        run(lambda line: emit(line, len(line)), output="out")
    """
    script.output(source, file("é€\n"), env={"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"})
    assert b"".join(path.read_bytes() for path in (tmp_path / "out").glob("part-*")) == "é€\t2\n".encode()


def test_map_may_start_a_process_pool(script):
    out = script.output("""
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        from mapreduce import emit, read, run
        def square(n):
            return n * n
        def both(n):
            with multiprocessing.get_context("fork").Pool(2) as pool:
                emit("fork", sum(pool.map(square, range(n))))
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                emit("spawn", pool.submit(abs, -n).result())
        print(dict(run(both, sum, inputs=read.items([3, 4]))))
    """)
    assert out == "{'fork': 19, 'spawn': 7}\n"


def test_what_programs_run_by_map_print_counts_too(script):
    out = script.output("""
        import subprocess
        from mapreduce import read, run
        run(lambda n: subprocess.run(["echo", str(n)]) and None, inputs=read.items(range(4)))
    """)
    assert out == "0\n1\n2\n3\n"


def test_files_that_setup_left_open_are_flushed(script, tmp_path):
    script.output("""
        from mapreduce import context, read, run
        def log(letter):
            context().state.write(letter)
        run(log, n_mappers=1, inputs=read.items("abc"), setup=lambda: open("state", "a"))
    """)
    assert (tmp_path / "state").read_text() == "abc"


def test_a_debugger_works_inline(script):
    source = """
        from mapreduce import read, run
        def curious(n):
            breakpoint()
            raise SystemExit
        run(curious, inputs=read.items([20]), backend="inline")
    """
    assert "(Pdb) 21\n" in script.run(source, stdin="p n + 1\nc\n").stdout


def test_the_plain_python_shuffle_says_so_once(script, file):
    done = script.run(
        """
        from mapreduce import run
        from support import total, words
        for _ in range(2):
            result = run(words, total, 2, 3, memory=2000)
            print(list(result), result.stats.compiled)
        """,
        file("a b\n" * 50),
        env={"MAPREDUCE_PURE_PYTHON": "1"},
    )
    assert done.stdout == "[('a', 50), ('b', 50)] False\n" * 2
    assert done.stderr.count("in plain Python") == 1


def test_workers_do_not_import_what_only_the_command_needs(file):
    job = file(
        "import sys\nfrom mapreduce import emit\n"
        "def map(line): emit(0, [m for m in ('click', 'rich', 'fsspec', 'psutil', 'xopen') if m in sys.modules])",
        "job.py",
    )
    assert subprocess.check_output([sys.executable, "-m", "mapreduce", "run", job, file("x")]) == b"0\t[]\n"


@pytest.mark.slow
def test_a_job_in_a_real_jupyter_kernel(tmp_path):
    from jupyter_client import KernelManager

    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"))
    manager.start_kernel(cwd=tmp_path, env=os.environ | {"IPYTHONDIR": str(tmp_path)})
    client, messages = manager.blocking_client(), []
    try:
        client.start_channels()
        client.wait_for_ready(60)
        for cell in (
            "import time, collections\nfrom mapreduce import *\nWord = collections.namedtuple('Word', 'text')",
            "def slow(text):\n    time.sleep(1.5)\n    print('mapped', text)\n    emit(Word(eval('text')), 1)",
            "print([(k, type(k) is Word) for k, _ in run(slow, sum, inputs=read.items('ab'))])",
        ):
            reply = client.execute_interactive(cell, output_hook=messages.append, timeout=60)
            assert reply["content"]["status"] == "ok", reply["content"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
    contents = [message["content"] for message in messages]
    printed = "".join(content["text"] for content in contents if content.get("name") == "stdout")
    assert printed == "mapped a\nmapped b\n[(Word(text='a'), True), (Word(text='b'), True)]\n"
    assert "100%" in [content["data"]["text/plain"] for content in contents if "data" in content][-1]

"""The garbage collector may free a Result in the middle of any other code."""


def test_a_result_may_be_collected_while_a_context_variable_is_being_set(script, monkeypatch):
    monkeypatch.setenv("PYTHONMALLOC", "debug")  # so that a use of freed memory crashes
    done = script.run("""
        import contextvars, gc
        from mapreduce import read, run
        from mapreduce._os import user_code

        variables = [contextvars.ContextVar(str(number)) for number in range(40)]
        for variable in variables:
            variable.set(object())
        for allocations in range(32):
            gc.disable()
            cycle = [run(lambda n: [(n, n)], inputs=read.items([1]), backend="inline")]
            cycle.append(cycle)
            del cycle
            gc.set_threshold(gc.get_count()[0] + allocations % 8)
            gc.enable()
            for _ in range(5):
                with user_code.running(), user_code.suspended():
                    pass
        print("done")
    """)
    assert (done.returncode, done.stdout) == (0, "done\n")

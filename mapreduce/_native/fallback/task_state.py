"""Define `context`, `count` and `emit_to`, and the state of the running task that they use."""

from collections.abc import Callable, Sequence
from threading import Lock
from typing import TYPE_CHECKING, Any

from ..._encoding import misuse
from .. import effect_rules, routing
from . import targets
from .pending_effects import PendingEffects
from .targets import Target

if TYPE_CHECKING:
    from ..._worker.tasks.context import Context
    from .record_cursor import RecordCursor


class TaskState:
    """Holds an attempt's counters and side outputs, and knows its current record.

    A count under a new name raises `too_many_counters()` if there are `max_counters` already.
    """

    context: "Context | None" = None  # what `context()` returns
    # Returns the target of a side output, or raises for an unknown name. It is None while `emit_to` may not be called.
    open_side_output: Callable[[str], Target] | None = None
    cursor: "RecordCursor | None" = None  # over the batch that is being mapped
    # Returns that batch's input, the number of its file, and the marks of its records.
    find_positions: Callable[[], tuple[int, int, Sequence[Any]]] | None = None
    input: int | str | None = None
    path: str | None = None
    partition: int | None = None
    # A task that has learned its number, or its input's, cannot be reused from the cache under another.
    revealed_task_number = False
    revealed_input_number = False
    refuses_emit = False  # set for the steps of a Dataset, since an emitted pair would bypass the later ones

    def __init__(self, max_counters: int, too_many_counters: Callable[[], Exception]) -> None:
        self._max_counters = max_counters
        self._too_many_counters = too_many_counters
        self._counters: dict[str, float] = {}
        self._counters_lock = Lock()

    @property
    def counters(self) -> dict[str, float]:
        """A copy of the counters, in the order of their first counts."""
        return dict(self._counters)

    def close_side_outputs(self) -> None:
        """Make `emit_to` fail from now on, and let go of the side outputs' targets."""
        self.open_side_output = None

    def add_count(self, name: str, amount: float) -> None:
        with self._counters_lock:
            if name not in self._counters and len(self._counters) >= self._max_counters:
                raise self._too_many_counters()
            self._counters[name] = self._counters.get(name, 0) + amount

    def add_side_pair(self, output: str, key: Any, value: Any) -> None:
        if self.open_side_output is None:
            raise misuse.no_task()
        self.open_side_output(output).add(key, value)


class TaskView:
    """The attributes of `context()` that tell user code about its task."""

    __slots__ = ("_get_setup_state", "_task", "_task_state")

    def __init__(self, task_state: TaskState, task: int, get_setup_state: Callable[[], Any]) -> None:
        self._task_state = task_state
        self._task = task
        self._get_setup_state = get_setup_state

    @property
    def task(self) -> int:
        """The number of the task. Map tasks ascend in input order, with gaps. A reduce has its partition's number."""
        self._task_state.revealed_task_number = True
        return self._task

    @property
    def input(self) -> int | str | None:
        """The index or name, in `inputs`, of the input that the current record comes from. None in a reduce."""
        if type(self._task_state.input) is int:
            self._task_state.revealed_input_number = True
        return self._task_state.input

    @property
    def partition(self) -> int | None:
        """The number of the partition that is being reduced, from 0. None in a map."""
        self._task_state.revealed_task_number = True
        return self._task_state.partition

    @property
    def path(self) -> str | None:
        """The path of the current record's file. None in a reduce, or if the record does not come from a file."""
        record = routing.RECORD.get()
        path: str | None = self._task_state.path if record is None else record.path
        if path is effect_rules.MANY_FILES:
            raise effect_rules.no_one_path()
        return path

    @property
    def position(self) -> Any:
        """A tuple that identifies the current record. None in a reduce.

        Positions are unique, ascend in input order, can be used as keys, and do not depend on the shard size.
        """
        state = self._task_state
        state.revealed_input_number = True
        if (record := routing.RECORD.get()) is not None:
            return record.position()
        cursor = state.cursor
        if cursor is None or state.find_positions is None:
            return None
        if cursor.positions is None:
            cursor.positions = state.find_positions()
        input_number, file_number, marks = cursor.positions
        return input_number, file_number, marks[cursor.index]

    @property
    def state(self) -> Any:
        """What the job's `setup()` returned in this worker. A job with no `setup` gets the result of its Pool's."""
        return self._get_setup_state()


_state: TaskState | None = None


def set_task_state(state: TaskState | None) -> TaskState | None:
    """Make a task the one that this process is running, and return the previous one."""
    global _state
    previous, _state = _state, state
    return previous


def running_task() -> TaskState | None:
    """Return the state of the task that this process is running, if there is one."""
    return _state


def context() -> "Context":
    """Return an object that describes the running task. Call it from a map, a reduce or a step of a Dataset.

    Each attempt of a task has one such object. You may set attributes on it to keep state between records.

    Returns:
        An object with these members:

        state: What `setup()` returned in this worker.
        path: The file of the current record, if it has one. None in a reduce.
        input: The index or name, in `inputs`, of the current record's input. None in a reduce.
        position: A unique tuple for the current record, which ascends in input order. None in a reduce.
        partition: The number of the partition that is being reduced. None in a map.
        task: The number of the task.
        attempt: 0 for the task's first attempt, 1 for its first retry, and so on.
        worker: The number of the worker on this machine, from 0. It is also available in `setup`.
        on_finish(callback): Call `callback()` after the task's last record or key. The callback may emit pairs.

    Example:
        >>> from mapreduce import context, emit, read, run
        >>> def convert(amount):
        ...     emit(amount, amount * context().state["rate"])
        >>> dict(run(convert, inputs=read.items([1, 2]), setup=lambda: {"rate": 10}))
        {1: 10, 2: 20}
    """
    if _state is None or _state.context is None:
        raise effect_rules.no_context()
    return _state.context


def count(name: str, n: float = 1) -> None:
    """Add to one of the job's counters, from a map, a reduce or a step of a Dataset.

    The totals are in `Result.counters`. A task that is retried counts only once, and a skipped record not at all.

    Args:
        name: The name of the counter, which starts at 0.
        n: The amount to add, an int or a float.

    Example:
        >>> from mapreduce import count, read, run
        >>> run(lambda line: count("words", len(line.split())), inputs=read.items(["to be", "or not"])).counters
        {'words': 4}
    """
    name, n = effect_rules.counter_name(name), effect_rules.counter_amount(n)
    record = routing.RECORD.get()
    target = targets.task_target() if record is None else record.target
    if isinstance(target, PendingEffects) and not target.is_releasing:
        target.hold_count(name, n)
    elif _state is None:
        raise effect_rules.no_context()
    else:
        _state.add_count(name, n)


def emit_to(output: str, key: Any, value: Any) -> None:
    """Write a pair straight to one of the job's side outputs, from a map, a reduce or a step of a Dataset.

    The pair does not go to the reduce. It is written exactly once, even if its task is retried.

    Args:
        output: A name in the job's `side_outputs`.
        key: The key, as for `emit`. In a table, a key of None adds no column.
        value: The value, as for `emit`.

    Example:
        >>> from mapreduce import emit, emit_to, read, run
        >>> def parse(text):
        ...     if text.isdigit():
        ...         emit("sum", int(text))
        ...     else:
        ...         emit_to("rejects", None, {"text": text})
        >>> dict(run(parse, sum, inputs=read.items(["1", "two", "3"]), side_outputs={"rejects": "rejects.csv"}))
        {'sum': 4}
        >>> list(read.csv("rejects.csv"))
        [{'text': 'two'}]
    """
    target = targets.target_for_this_thread()
    if target.busy:
        raise misuse.nested_emit()
    if isinstance(target, PendingEffects):
        target.hold_side_pair(output, key, value)
    elif _state is None:
        raise misuse.no_task()
    else:
        _state.add_side_pair(output, key, value)

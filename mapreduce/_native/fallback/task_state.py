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
        """The task's number."""
        self._task_state.revealed_task_number = True
        return self._task

    @property
    def input(self) -> int | str | None:
        """The index or name, in `inputs`, of the current record's input."""
        if type(self._task_state.input) is int:
            self._task_state.revealed_input_number = True
        return self._task_state.input

    @property
    def partition(self) -> int | None:
        """The number of the partition that is being reduced."""
        self._task_state.revealed_task_number = True
        return self._task_state.partition

    @property
    def path(self) -> str | None:
        """The file of the current record."""
        record = routing.RECORD.get()
        path: str | None = self._task_state.path if record is None else record.path
        if path is effect_rules.MANY_FILES:
            raise effect_rules.no_one_path()
        return path

    @property
    def position(self) -> Any:
        """Where the current record is: fit for a key, ascending in input order, and the same at any sharding."""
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
        """What `setup()` returned in this worker."""
        return self._get_setup_state()


_state: TaskState | None = None


def set_task_state(state: TaskState | None) -> TaskState | None:
    """Make a task the one that this process is running, and return the previous one."""
    global _state
    previous, _state = _state, state
    return previous


def context() -> "Context":
    """Return the description of the running task."""
    if _state is None or _state.context is None:
        raise effect_rules.no_context()
    return _state.context


def count(name: str, n: float = 1) -> None:
    """Add `n` to a counter of `Result.counters`. Only accepted attempts count."""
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
    """Write a pair to one of the job's `side_outputs`, from map or reduce. Only accepted attempts count."""
    target = targets.target_for_this_thread()
    if target.busy:
        raise misuse.nested_emit()
    if isinstance(target, PendingEffects):
        target.hold_side_pair(output, key, value)
    elif _state is None:
        raise misuse.no_task()
    else:
        _state.add_side_pair(output, key, value)

# `context`, `count` and `emit_to`, and the state of the running task that they use.
# The functions and the properties of `TaskView` get their docstrings from the fallback: see `docstrings.pxi`.

@cython.final
cdef class Counter:
    """One counter. It adds in a machine integer until it gets an amount which that cannot take."""

    cdef int64_t whole
    cdef object total  # None while `whole` is the total

    cdef inline int add(self, amount) except -1:
        cdef int64_t number, result
        if self.total is None:
            if type(amount) is int and read_int64(amount, &number) and not add_overflows(self.whole, number, &result):
                self.whole = result
                return 0
            self.total = self.whole
        self.total = self.total + amount
        return 0


cdef class TaskState:
    """Holds an attempt's counters and side outputs, and knows its current record."""

    cdef public object context, open_side_output, find_positions, input, path, partition
    cdef public RecordCursor cursor
    cdef public bint revealed_task_number, revealed_input_number, refuses_emit
    cdef dict counter_of, side_target_of
    cdef Py_ssize_t max_counters
    cdef object too_many_counters
    cdef object last_name  # of the counter that was used last, which is most often the next too
    cdef Counter last_counter

    def __init__(self, max_counters, too_many_counters):
        self.max_counters = max_counters
        self.too_many_counters = too_many_counters
        self.counter_of = {}
        self.side_target_of = {}

    @property
    def counters(self):
        cdef Counter counter
        return {
            name: counter.whole if counter.total is None else counter.total
            for name, counter in self.counter_of.copy().items()
        }

    def close_side_outputs(self):
        self.open_side_output = None
        self.side_target_of.clear()

    @cython.final
    cdef inline int add_count(self, name, amount) except -1:
        if name is not self.last_name:
            self.last_counter = self.counter_named(name)
            self.last_name = name
        return self.last_counter.add(amount)

    @cython.final
    cdef Counter counter_named(self, name):
        cdef PyObject* known = PyDict_GetItem(self.counter_of, name)
        if known != NULL:
            return <Counter>known
        if len(self.counter_of) >= self.max_counters:
            raise self.too_many_counters()
        return self.counter_of.setdefault(name, Counter.__new__(Counter))

    @cython.final
    cdef int add_side_pair(self, output, key, value) except -1:
        cdef Target target = self.side_target_of.get(output) if type(output) is str else None
        if target is None:
            if self.open_side_output is None:
                raise misuse.no_task()
            target = self.side_target_of[output] = self.open_side_output(output)
        return target.accept(key, value)


cdef object MANY_FILES = effect_rules.MANY_FILES


cdef class TaskView:
    """The attributes of `context()` that tell user code about its task."""

    cdef TaskState task_state
    cdef object task_number, get_setup_state, setup_state
    cdef bint has_setup_state

    def __init__(self, TaskState task_state not None, task, get_setup_state):
        self.task_state = task_state
        self.task_number = task
        self.get_setup_state = get_setup_state

    def __reduce__(self):
        raise TypeError("context() belongs to its task, and cannot be copied or emitted; use its attributes")

    @property
    def task(self):
        self.task_state.revealed_task_number = True
        return self.task_number

    @property
    def input(self):
        if type(self.task_state.input) is int:
            self.task_state.revealed_input_number = True
        return self.task_state.input

    @property
    def partition(self):
        self.task_state.revealed_task_number = True
        return self.task_state.partition

    @property
    def path(self):
        record = current_record()
        path = self.task_state.path if record is None else record.path
        if path is MANY_FILES:
            raise effect_rules.no_one_path()
        return path

    @property
    def position(self):
        cdef RecordCursor cursor = self.task_state.cursor
        self.task_state.revealed_input_number = True
        record = current_record()
        if record is not None:
            return record.position()
        if cursor is None or self.task_state.find_positions is None:
            return None
        if cursor.positions is None:
            cursor.positions = self.task_state.find_positions()
        with cython.boundscheck(True):
            return cursor.positions[0], cursor.positions[1], cursor.positions[2][cursor.index]

    @property
    def state(self):
        if not self.has_setup_state:
            self.setup_state = self.get_setup_state()
            self.has_setup_state = True
        return self.setup_state


cdef TaskState current_state = None


def set_task_state(TaskState state):
    """Make a task the one that this process is running, and return the previous one."""
    global current_state
    previous = current_state
    current_state = state
    return previous


def context():
    if current_state is None or current_state.context is None:
        raise effect_rules.no_context()
    return current_state.context


def count(name, n=1):
    if type(name) is not str:
        name = effect_rules.counter_name(name)
    if type(n) is not int and type(n) is not float:
        n = effect_rules.counter_amount(n)
    record = current_record()
    target = current_target if record is None else record.target
    if type(target) is PendingEffects and not (<PendingEffects>target).is_releasing:
        (<PendingEffects>target).hold(HELD_COUNT, name, None, n, PyUnicode_GET_LENGTH(name))
    elif current_state is None:
        raise effect_rules.no_context()
    else:
        current_state.add_count(name, n)


def emit_to(output, key, value):
    cdef Target target = target_for_this_thread()
    if target.busy:
        raise misuse.nested_emit()
    if type(target) is PendingEffects:
        (<PendingEffects>target).hold_side_pair(output, key, value)
    elif current_state is None:
        raise misuse.no_task()
    else:
        current_state.add_side_pair(output, key, value)

"""Workers run the caller's code and data as they stand at the call, or the job is refused."""

import importlib
import itertools
import sys
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import notes

import mapreduce
from mapreduce import TaskError, read

_numbers = itertools.count()


class Project:
    """A user's modules and script, in this process. `helper` in their text stands for a name that is new each time."""

    def __init__(self, directory):
        self.name = f"helper{next(_numbers)}"
        self._directory = directory
        self.script = {"__name__": f"script_of_{self.name}", "emit": mapreduce.emit}

    def _text(self, source):
        return textwrap.dedent(source).replace("helper", self.name)

    def write(self, source, path="helper.py"):
        path = self._directory / self._text(path)
        path.parent.mkdir(exist_ok=True)
        path.write_text(self._text(source))
        importlib.invalidate_caches()
        return self

    def execute(self, source):
        exec(self._text(source), self.script)
        return self

    def answer(self, run, expression="answer()", **options):
        mapper = eval(f"lambda _: emit(0, {self._text(expression)})", self.script)
        ((_, value),) = run(mapper, inputs=read.items([0]), **options)
        return value


@pytest.fixture
def new_project(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda: Project(tmp_path)
    for name in [name for name in sys.modules if name.startswith("helper")]:
        del sys.modules[name]


@pytest.fixture
def project(new_project):
    return new_project()


@pytest.mark.slow
def test_a_table_of_any_size(run, project):
    project.write("SEEN = set()\ndef seen(text): return text in SEEN")
    project.execute("import helper; helper.SEEN = {f'a rather long text, number {n}' for n in range(1_000_000)}")
    assert project.answer(run, "helper.seen('a rather long text, number 999999')") is True


WAYS_TO_READ = {
    "a table of functions": "HANDLERS = {'x': lambda: RATE}\ndef answer(): return HANDLERS['x']()",
    "getattr": "import sys\ndef answer(): return getattr(sys.modules[__name__], 'RA' + 'TE'.upper())",
    "globals()": "def answer(): return globals()['rate'.upper()]",
    "eval": "def answer(): return eval('rate'.upper())",
    "an import in a function": "def answer():\n    from helper import RATE as rate\n    return rate",
    "import_module": "import importlib\ndef answer(): return importlib.import_module(__name__ + '').RATE",
    "a module that is imported late": "def answer():\n    import helper_late\n    return helper_late.COPY",
    "a library that looks into frames": "import pandas\ndef answer(): return int(pandas.eval('RATE + 0'))",
    "a subclass": "class A: pass\nclass B(A):\n    def f(): return RATE\n"
    "def answer(): return A.__subclasses__()[0].f()",
    "a callback of a connection": "import sqlite3\nDB = sqlite3.connect(':memory:')\n"
    "DB.create_function('f', 0, lambda: RATE)\ndef answer(): return DB.execute('select f()').fetchall()[0][0]",
}


@pytest.mark.parametrize("way", WAYS_TO_READ)
def test_a_changed_global_however_it_is_read(script, file, way):
    file(f"RATE = 1\n{WAYS_TO_READ[way]}", "helper.py"), file("from helper import RATE as COPY", "helper_late.py")
    out = script.output("""
        import helper
        from mapreduce import emit, read, run
        helper.RATE = 5
        print(list(run(lambda n: emit(n, helper.answer()), inputs=read.items([0]))))
    """)
    assert out == "[(0, 5)]\n"


@pytest.mark.parametrize(
    "other", ["lambda: OPTS", "threading.Lock()", "sqlite3.connect(':memory:')", "(n for n in [])"]
)
def test_a_changed_option_beside_what_cannot_be_pickled(run, project, other):
    project.write(f"import sqlite3, threading\nOPTS = {{'rate': 1, 'other': {other}}}")
    project.execute("import helper; helper.OPTS['rate'] = 5")
    assert project.answer(run, "(helper.OPTS['rate'], type(helper.OPTS['other']).__name__)") == (
        5,
        type(sys.modules[project.name].OPTS["other"]).__name__,
    )


def test_libraries_objects_keep_what_the_caller_did_to_them(run, project):
    project.write("""
        import contextvars, queue, threading
        QUEUE, EVENT, LOCAL = queue.Queue(), threading.Event(), threading.local()
        RATE = contextvars.ContextVar("rate", default=1)
        def answer(): return list(QUEUE.queue), EVENT.is_set(), LOCAL.name, RATE.get()
    """)
    project.execute("from helper import *; QUEUE.put(3); EVENT.set(); LOCAL.name = 'a'; RATE.set(5)")
    assert project.answer(run) == ([3], True, "a", 5)


@pytest.mark.parametrize(
    ("imported", "change"),
    [
        ("hashlib.sha256(b'dev')", "helper.THING = hashlib.sha256(b'prod')"),
        ("sqlite3.connect(__file__ + '.dev')", "helper.THING = sqlite3.connect(helper.__file__ + '.prod')"),
        ("sqlite3.connect(':memory:')", "helper.THING.executescript('create table t(a); insert into t values (1)')"),
        ("open(os.__file__, 'rb')", "helper.THING = open(helper.__file__, 'rb')"),
    ],
)
def test_a_worker_does_not_pass_its_own_off_as_one_that_differs(project, imported, change):
    project.write(f"import hashlib, os, sqlite3\nTHING = {imported}").execute(
        f"import hashlib, helper, sqlite3; {change}"
    )
    with pytest.raises(TaskError, match=r"THING, a .*importing helper\d+ puts a "):
        project.answer(mapreduce.run, "helper.THING is None")


def test_a_clients_options_travel(project):
    project.write(
        "import httpx, sqlite3\nWEB, DB = httpx.Client(base_url='http://127.0.0.1/a'), sqlite3.connect(':memory:')"
    )
    project.execute(
        "from helper import *; WEB.base_url, WEB.headers['a'], DB.text_factory = 'http://127.0.0.1/b', 'c', bytes"
    )
    expression = "(WEB.base_url.path, WEB.headers['a'], DB.execute('select \\'d\\'').fetchall()[0])"
    assert project.answer(mapreduce.run, expression) == ("/b/", "c", (b"d",))


def test_a_thread_that_an_import_starts_still_serves_its_queue(run, project):
    project.write("""
        import queue, threading
        class Server:
            def __init__(self):
                self.rate, self.requests = 1, queue.Queue()
                threading.Thread(target=self.serve, daemon=True).start()
            def serve(self):
                while True:
                    self.requests.get().put(self.rate)
        SERVER = Server()
        def answer():
            SERVER.requests.put(reply := queue.Queue())
            return reply.get(timeout=20)
    """).execute("from helper import *; SERVER.rate = 5")
    assert project.answer(run) == 5


AWKWARD = """
    import collections
    class Options:
        def __init__(self, **values): self._values = values
        def __getattr__(self, name): return self._values[name]
    class Recent(collections.OrderedDict):
        def __init__(self, size): self.size = size
    class Word(str):
        def __new__(cls, text, kind): return super().__new__(cls, text)
    class Model:
        def __init__(self): self.table = {1: "a"}
        def __getstate__(self): return {"table": {}}
    class Node:
        def __init__(self, name, other=None): self.name, self.others = name, {other}
        def __hash__(self): return hash(self.name)
    RING = Node("a"); RING.others.add(Node("b", RING))
    CHAIN = None
    for n in range(DEPTH): CHAIN = Node(n, CHAIN)
    OPTIONS, RECENT, WORD, MODEL = Options(a=1), Recent(2), Word("w", "noun"), Model()
    RECENT["k"] = 3
    def answer():
        node, length = CHAIN, 0
        while node: (node,), length = node.others, length + 1
        ring = [RING in node.others for node in RING.others if node]
        return OPTIONS.a, RECENT.size, dict(RECENT), WORD.upper(), MODEL.table, ring, length
"""


@pytest.mark.parametrize("depth", [3, 5000])
@pytest.mark.parametrize("home", ["script", "module"])
def test_instances_that_plain_pickle_would_fail_on(project, home, depth):
    source = AWKWARD.replace("DEPTH", str(depth))
    project.execute(source) if home == "script" else project.write(source).execute("from helper import answer")
    assert project.answer(mapreduce.run) == (1, 2, {"k": 3}, "W", {1: "a"}, [True], depth)


def test_objects_that_were_one_at_the_import_can_part(project, pool):
    project.write("class Box:\n    n = 0\nA = B = Box()").execute(
        "import helper; helper.B = helper.Box(); helper.B.n = 1"
    )
    for _ in range(2):
        assert project.answer(mapreduce.run, "(helper.A.n, helper.B.n)", backend=pool) == (0, 1)


def test_data_that_is_too_deep_is_named(project):
    project.execute("DEEP = []\nfor _ in range(200_000): DEEP = [DEEP]")
    with pytest.raises(TypeError, match="DEEP, which is nested too deeply"):
        project.answer(mapreduce.run, "len(DEEP)")


def test_a_scripts_classes_do_not_pile_up_in_a_pool(project, pool):
    project.write("class Base: pass").execute("import helper\nclass Mine(helper.Base): pass")
    for _ in range(4):
        assert project.answer(mapreduce.run, "len(helper.Base.__subclasses__())", backend=pool) == 1


def test_tables_of_an_orm(project):
    project.write("""
        import sqlalchemy as sa
        from sqlalchemy import orm
        ENGINE, Base = sa.create_engine("sqlite://"), orm.declarative_base()
        class User(Base):
            __tablename__, id = "users", sa.Column(sa.Integer, primary_key=True)
        LOG = sa.Table("log", Base.metadata, sa.Column("n", sa.Integer))
        def answer():
            Base.metadata.create_all(ENGINE)
            with orm.Session(ENGINE) as session:
                session.add(User(id=7)), session.execute(LOG.insert().values(n=8))
                return session.scalars(sa.select(User)).one().id, session.scalar(LOG.select())
    """).execute("from helper import answer")
    assert project.answer(mapreduce.run) == (7, 8)


@pytest.mark.slow
def test_a_client_that_the_caller_has_used_is_the_workers_own(run, project, bucket):
    project.write("import boto3\nS3 = boto3.client('s3')\ndef answer(): return len(S3.list_buckets()['Buckets']) > 0")
    project.execute("from helper import answer; answer()")
    assert project.answer(run) is True


def test_sentinels_and_shared_objects_stay_one_object(run, project):
    project.write("""
        import dataclasses, os
        UNSET, ITEMS = object(), []
        HOLDER = {"items": ITEMS}
        def check(a=UNSET, b=dataclasses.MISSING, c=os.environ):
            return a is UNSET, b is dataclasses.MISSING, c is os.environ, HOLDER["items"] is ITEMS
    """)
    project.execute("import helper; from helper import ITEMS; ITEMS.append(1)")
    assert project.answer(run, "(*helper.check(), ITEMS is helper.ITEMS, ITEMS)") == (*[True] * 5, [1])


def test_what_the_caller_deleted_or_replaced(run, project):
    project.write("GONE = 1\nclass A:\n    gone = 1\n    def f(self): return 1\ndef g(): return 1\ndef h(): return g()")
    project.execute("import helper; del helper.GONE, helper.A.gone; helper.A.f = lambda self: 2; helper.g = lambda: 3")
    expression = "(hasattr(helper, 'GONE'), hasattr(helper.A, 'gone'), helper.A().f(), helper.h())"
    assert project.answer(run, expression) == (False, False, 2, 3)


def test_what_importing_does_is_done_in_workers(run, project):
    project.write("import sqlite3\nsqlite3.register_adapter(complex, str)\ndef answer(): return complex in types()")
    project.execute("import helper; helper.types = lambda: [kind for kind, _ in helper.sqlite3.adapters]")
    assert project.answer(run, "helper.answer()") is True


def test_items_and_results_bring_their_code_along(run, project):
    project.write("RATE = 1\nclass Item:\n    def rate(self): return RATE\ndef rate(): return RATE")
    helper = importlib.import_module(project.name)
    helper.RATE = 5
    assert list(run(lambda item: [(0, item.rate())], inputs=read.items([helper.Item()]))) == [(0, 5)]
    assert list(run(lambda function: [(0, function())], inputs=read.items([helper.rate]))) == [(0, 5)]
    first = run(lambda n: [(n, (helper.Item(), helper.rate))], inputs=read.items([0]))
    helper.RATE = 7
    assert list(run(lambda n, pair: [(pair[0].rate(), pair[1]())], inputs=first)) == [(7, 7)]


@pytest.mark.parametrize("edit", ["RATE = 2\ndef answer(): return RATE + 100", "def answer(:"])
def test_a_module_that_was_edited_after_its_import_is_refused(project, edit):
    project.write("RATE = 1\ndef answer(): return RATE").execute("from helper import answer").write(edit)
    with pytest.raises(TaskError, match=r"helper\d+\.py was edited after it was imported.*importlib\.reload"):
        project.answer(mapreduce.run)


def test_an_edit_that_leaves_functions_alone_gives_the_callers_values(project):
    project.write("RATE = 1\ndef answer(): return RATE").execute("from helper import answer")
    project.write("# A comment\nRATE = 200\ndef answer(): return RATE")
    assert project.answer(mapreduce.run) == 1


def test_a_reloaded_module_reaches_a_pool(project, pool):
    source = "import sqlite3\nDB = sqlite3.connect(':memory:')\nDB.execute('pragma user_version = {}')\n"
    expression = "helper.DB.execute('pragma user_version').fetchall()[0][0]"
    project.write(source.format(1)).execute("import helper")
    assert project.answer(mapreduce.run, expression, backend=pool) == 1
    project.write(source.format(22))
    with pytest.raises(TaskError, match="was edited"):
        project.answer(mapreduce.run, expression, backend=pool)
    project.execute("import importlib; importlib.reload(helper)")
    assert project.answer(mapreduce.run, expression, backend=pool) == 22


@pytest.mark.parametrize("imported", ["", "CONNECTION = None"])
def test_what_no_import_makes_is_refused_before_any_work(backend, project, trace, imported):
    project.write(imported).script["trace"] = trace
    project.execute("import helper, sqlite3, support; helper.CONNECTION = sqlite3.connect(':memory:')")
    with pytest.raises(TaskError, match=r"helper\d+\.CONNECTION, a Connection to memory.*, cannot be sent.*`setup`"):
        project.answer(mapreduce.run, "support.note(trace) or helper.CONNECTION is None", backend=backend)
    assert notes(trace) == []


def test_what_a_script_cannot_send_is_named(project):
    project.execute("import threading; OPTS = {'locks': [threading.Lock()]}")
    with pytest.raises(TypeError, match=r"`map` cannot be sent.*OPTS\['locks'\]\[0\], a lock"):
        project.answer(mapreduce.run, "len(OPTS)")


def test_what_a_job_only_might_use_fails_when_it_is_used(project):
    project.execute("import threading; LOCK, RATE = threading.Lock(), 5")
    assert project.answer(mapreduce.run, "globals()['RATE']") == 5
    with pytest.raises(TaskError, match="a lock of the caller's cannot be sent"):
        project.answer(mapreduce.run, "globals()['LOCK'].locked()", skip_bad_records=1)


def test_a_connection_that_is_made_at_its_first_use(project):
    project.write("""
        import sqlite3
        _connection = None
        def answer():
            global _connection
            _connection = _connection or sqlite3.connect(":memory:")
            return _connection.execute("select 5").fetchall()[0][0]
    """).execute("from helper import answer; answer()")
    assert project.answer(mapreduce.run) == 5


CLASSES = """
    import abc, collections, dataclasses, enum, functools, typing, weakref
    T, Name = typing.TypeVar("T"), typing.NewType("Name", str)
    @dataclasses.dataclass(slots=True, frozen=True)
    class Slotted:
        name: Name
        tags: tuple = dataclasses.field(default_factory=tuple)
        def known(self): return TABLE[self]
    TABLE = {Slotted("a"): 1}
    class Planet(enum.Enum):
        EARTH = TERRA = (6, 1)
        def __init__(self, mass, moons): self.moons = moons
    class Mode(enum.IntFlag):
        READ, WRITE = 1, 2
    class Point(collections.namedtuple("Point", "x y")):
        __slots__ = ()
        def norm(self): return self.x + self.y
    class Row(typing.TypedDict):
        name: str
    class Counted(type):
        made = []
        def __init__(cls, *arguments, **named): Counted.made.append(cls.__name__)
    class Plugin(metaclass=Counted):
        found = weakref.WeakValueDictionary()
        def __init_subclass__(cls, name): Plugin.found[name] = cls
    class Csv(Plugin, name="csv"):
        __slots__ = ("__private",)
        def __init__(self): super().__init__(); self.__private = 4
        @functools.singledispatchmethod
        def size(self, item): return self.__private
    class Shape(abc.ABC, typing.Generic[T]):
        @abc.abstractmethod
        def area(self): ...
    Shape.register(int)
    def answer():
        return (
            Slotted("a").known(), Slotted("b"), Planet.TERRA.moons, Planet((6, 1)), Mode(3), Point(1, 2).norm(),
            Row(name="a"), Counted.made, Plugin.found["csv"]().size(0), isinstance(1, Shape), Shape.__abstractmethods__,
        )
"""


@pytest.mark.parametrize("home", ["script", "module"])
def test_classes_of_many_kinds(run, project, home):
    project.execute(CLASSES) if home == "script" else project.write(CLASSES).execute("from helper import answer")
    assert project.answer(run) == project.script["answer"]()


def test_models_that_a_library_builds(project):
    project.write("""
        import pydantic, typing
        LIMIT = 1
        class Order(pydantic.BaseModel):
            amount: int
            currency: typing.ClassVar[str] = "EUR"
            @pydantic.field_validator("amount")
            @classmethod
            def capped(cls, amount): return min(amount, LIMIT)
    """).execute("import helper; helper.LIMIT, helper.Order.currency = 5, 'USD'")
    assert project.answer(mapreduce.run, "(helper.Order(amount='9').amount, helper.Order.currency)") == (5, "USD")


# Ways to keep a value: its definition, how it is read, and how it is changed. LOCK is one or None, and # a number.
STATES = [
    ("X# = 0; L# = LOCK", "L# and L#.locked() or X#", "HOME.X# = NEW"),
    ("X# = {'v': [0], 'l': LOCK}", "X#['v'][0]", "HOME.X#['v'][0] = NEW"),
    ("X# = ([0], LOCK)", "X#[0][-1]", "HOME.X#[0].append(NEW)"),
    ("X# = collections.defaultdict(lambda: 0, l=LOCK)", "X#.get('v', 0)", "HOME.X#['v'] = NEW"),
    ("X# = types.SimpleNamespace(v=0, l=LOCK)", "X#.v", "HOME.X#.v = NEW"),
    ("class X#:\n    v, l = 0, LOCK\nclass Y#(X#): pass", "Y#().v", "HOME.X#.v = NEW"),
    ("class X#:\n    l = LOCK\n    def f(self): return 0", "X#().f()", "HOME.X#.f = lambda self: NEW"),
    ("class C#:\n    __slots__ = 'v', 'l'\nX# = C#(); X#.v, X#.l = 0, LOCK", "X#.v", "HOME.X#.v = NEW"),
    ("@dataclasses.dataclass\nclass C#:\n    v: int\n    l: object\nX# = C#(0, LOCK)", "X#.v", "HOME.X#.v = NEW"),
    ("def X#(v=[0], l=LOCK): return v[0]", "X#()", "HOME.X#.__defaults__[0][0] = NEW"),
    ("def X#(): return X#.v\nX#.v, X#.l = 0, LOCK", "X#()", "HOME.X#.v = NEW"),
    ("X# = functools.partial(lambda l, v: v, LOCK, v=0)", "X#()", "HOME.X#.keywords['v'] = NEW"),
    (
        "def make(v, l):\n    def put(new):\n        nonlocal v; v = new\n    return (lambda: [l, v][1]), put\n"
        "X#, put# = make(0, LOCK)",
        "X#()",
        "HOME.put#(NEW)",
    ),
    (
        "def offset(f, l=LOCK):\n    @functools.wraps(f)\n    def g(): return [l, f() + g.by][1]\n"
        "    g.by = 0\n    return g\n@offset\ndef X#(): return 0",
        "X#()",
        "HOME.X#.by = NEW",
    ),
    (
        "X#, L# = [], LOCK\ndef add#(f): X#.append(f)\nadd#(lambda: 0)",
        "[L#, len(X#), X#[-1]()][1:]",
        "HOME.add#(lambda: NEW)",
    ),
    (
        "class X#:\n    v, l, below = 0, LOCK, []\n    def __init_subclass__(cls): X#.below.append(cls)\n"
        "class Y#(X#): pass",
        "[cls.v for cls in X#.below]",
        "class Z#(HOME.X#): v = NEW",
    ),
    (
        "@functools.singledispatch\ndef X#(item, l=LOCK): return 0",
        "X#(1)",
        "HOME.X#.register(int, lambda item: NEW)",
    ),
    (
        "V# = 0\n@contextlib.contextmanager\ndef X#(l=LOCK): yield V#",
        "X#().__enter__()",
        "HOME.V# = NEW",
    ),
]
IMPORTS = "import collections, contextlib, dataclasses, functools, threading, types\n"
CALLS = ["HOME.read#()", "read#()", "getattr(HOME, 'read' + str(#))()", "READERS[#]()"]
_states = st.tuples(
    st.sampled_from(STATES),
    st.sampled_from(["helper", "helper.a", "helper.b", "script"]),
    st.sampled_from(CALLS),
    st.sampled_from(["None", "None", "threading.Lock()"]),
    st.lists(st.booleans(), min_size=2, max_size=2),
)


class _Globals:
    def __init__(self, namespace):
        self.__dict__ = namespace


@pytest.mark.xdist_group("dask")
@settings(max_examples=settings().max_examples // 2)
@given(st.lists(_states, min_size=1, max_size=12))
@pytest.mark.slow
def test_every_backend_gives_what_inline_gives_or_refuses(new_project, pool, dask_client, states):
    project, sources, calls = new_project(), dict.fromkeys(["helper", "helper.a", "helper.b", "script"], IMPORTS), []
    sources["helper.b"] += "from . import a\n"
    prelude = "import helper.a, helper.b\nREADERS = {}\n"
    for n, ((definition, reading, _), home, call, lock, _) in enumerate(states):
        sources[home] += f"{definition}\ndef read#(): return {reading}\n".replace("LOCK", lock).replace("#", str(n))
        prelude += (
            f"READERS[{n}] = read{n}\n" if home == "script" else f"from {home} import read{n}\nREADERS[{n}] = read{n}\n"
        )
        calls.append(
            ("read#()" if home == "script" and "HOME" in call else call).replace("HOME", home).replace("#", str(n))
        )
    for module, path in (("helper", "__init__"), ("helper.a", "a"), ("helper.b", "b")):
        project.write(sources[module], f"helper/{path}.py")
    project.execute(sources["script"] + prelude).script["script"] = _Globals(project.script)
    refused = any(home == "script" and lock != "None" for _, home, _, lock, _ in states)
    expression = f"[{', '.join(calls)}]"
    for turn, backends in enumerate([[pool], ["processes", pool, dask_client]]):
        for n, ((_, _, change), home, _, _, changes) in enumerate(states):
            if changes[turn]:
                project.execute(
                    change.replace("HOME", home).replace("NEW", str(10 * n + turn + 1)).replace("#", str(n))
                )
        expected = project.answer(mapreduce.run, expression, backend="inline")
        for backend in backends:
            if refused:
                with pytest.raises(TypeError, match="a lock, which cannot be pickled"):
                    project.answer(mapreduce.run, expression, backend=backend)
            else:
                assert project.answer(mapreduce.run, expression, backend=backend) == expected

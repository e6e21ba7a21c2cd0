"""`help()` is enough to use each public name: its docstring covers the arguments, and has an example that works."""

import ast
import doctest
import inspect
import pydoc
import re
import textwrap

import pytest

import mapreduce
from mapreduce import agg, errors, read, write
from mapreduce._cache.job_records import Usage
from mapreduce._dataset.dataset import Groups
from mapreduce._driver.results import Stats
from mapreduce._native import fallback, loops
from mapreduce._plan.outcomes import Skipped
from mapreduce._report.status import PhaseStatus
from mapreduce._worker.tasks.context import Context

MODULES = [mapreduce, agg, errors, read, write]
# Users get instances of these classes, but do not import them.
UNEXPORTED_CLASSES = [Context, Groups, PhaseStatus, Skipped, Stats, Usage]
NOT_MADE_BY_USERS = [mapreduce.JobHandle, mapreduce.Result, write.PartWriter, *UNEXPORTED_CLASSES]

# The example of the class shows how to define these classes' methods.
BASE_CLASSES = (agg.Aggregate, read.Source, write.PartWriter, write.Sink)
NEEDS_NO_EXAMPLE = {
    *("Context", "PhaseStatus", "Skipped", "Stats", "Usage"),  # shown where they are returned
    *("JobHandle.done", "JobHandle.status", "Pool.close", "Result.close"),  # they take no arguments
    "errors",  # each of its classes has one
}


def is_ours(definition):
    return definition.__module__.startswith("mapreduce.")


def members_of(cls):
    """Yield the names of the public methods and properties that a class has from this package."""
    for base in filter(is_ours, cls.__mro__):
        for name, member in vars(base).items():
            is_property = isinstance(member, property) or inspect.isgetsetdescriptor(member)
            if not name.startswith("_") and (inspect.isroutine(member) or is_property):
                yield name


def find_public():
    """Return every public module, function, class, method and property, by the name that a user would write."""
    public = {}
    for module in MODULES:
        prefix = "" if module in (mapreduce, errors) else module.__name__.removeprefix("mapreduce.") + "."
        public[module.__name__.removeprefix("mapreduce.")] = module
        public |= {prefix + name: getattr(module, name) for name in module.__all__ if name != "__version__"}
    public |= {cls.__name__: cls for cls in UNEXPORTED_CLASSES}
    for name, cls in list(public.items()):
        if inspect.isclass(cls):
            public |= {f"{name}.{member}": getattr(cls, member) for member in members_of(cls)}
    return public


PUBLIC = find_public()


def docstring_of(definition):
    """Return the text that `help` shows. A method may inherit its docstring, but a class may not."""
    if inspect.isclass(definition):
        return inspect.cleandoc(definition.__doc__ or "")
    return inspect.getdoc(definition) or ""


def undescribed(names, definition):
    """Return the names that a docstring's prose neither lists, as in `name: ...`, nor quotes in backticks."""
    prose = "".join(part for part in doctest.DocTestParser().parse(docstring_of(definition)) if isinstance(part, str))
    listed = re.findall(r"^ +\**(\w+(?:, \w+)*)(?:\(\w*\))?: ", prose, re.MULTILINE)
    described = {name for entry in listed for name in entry.split(", ")} | set(re.findall(r"`(\w+)`", prose))
    return [name for name in names if name not in described]


def parameters_of(definition):
    """Return the names of the arguments that a user gives to a function, a method or a class."""
    if not callable(definition) or definition in NOT_MADE_BY_USERS:
        return []
    if inspect.isclass(definition) and issubclass(definition, errors.MapReduceError):
        return []
    return [name for name in inspect.signature(definition).parameters if name != "self"]


def fields_of(cls):
    """Return the public fields of a named tuple, or the public attributes that a class's `__init__` assigns."""
    if issubclass(cls, tuple):
        return list(cls._fields)
    if not inspect.isfunction(vars(cls).get("__init__")):
        return []
    nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls.__init__))))
    assigned = [node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)]
    names = [node.attr for node in assigned if ast.unparse(node.value) == "self" and not node.attr.startswith("_")]
    return [name for name in names if not any(name in fields_of(base) for base in cls.__bases__ if is_ours(base))]


def needs_example(name):
    owner = PUBLIC.get(name.rpartition(".")[0])
    if inspect.isclass(owner):
        is_property = not callable(PUBLIC[name])
        if is_property or any(base in BASE_CLASSES for base in owner.__mro__):
            return False
    return name not in NEEDS_NO_EXAMPLE


WITH_EXAMPLES = [name for name, definition in PUBLIC.items() if ">>> " in docstring_of(definition)]


def test_every_kind_of_public_name_is_checked():
    expected = {"run", "emit", "agg.top", "write.table", "TaskError", "Dataset.join", "Context.path", "Groups.agg"}
    assert expected | NEEDS_NO_EXAMPLE <= PUBLIC.keys()


def test_each_docstring_opens_with_a_sentence():
    assert [name for name, each in PUBLIC.items() if not re.match(r"[A-Z`].*\.(\s|$)", docstring_of(each))] == []


def test_each_argument_is_described():
    missing = {name: undescribed(parameters_of(each), each) for name, each in PUBLIC.items() if name != "submit"}
    assert {name: arguments for name, arguments in missing.items() if arguments} == {}
    assert "same arguments as `run`" in docstring_of(mapreduce.submit)


def test_each_field_is_described():
    missing = {name: undescribed(fields_of(each), each) for name, each in PUBLIC.items() if inspect.isclass(each)}
    missing["PhaseStatus"] = undescribed(fields_of(PhaseStatus), mapreduce.Status)  # its docstring refers there
    assert {name: fields for name, fields in missing.items() if fields} == {}


def test_context_describes_the_object_that_it_returns():
    assert undescribed([*members_of(Context), *fields_of(Context)], mapreduce.context) == []


def test_functions_classes_and_main_methods_have_examples():
    assert [name for name in PUBLIC if needs_example(name) and name not in WITH_EXAMPLES] == []


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_help_on_a_module_introduces_and_documents_each_name(module):
    introduction = module.__doc__.partition("Example:")[0]
    page = pydoc.plain(pydoc.render_doc(module))
    for name in set(module.__all__) - {"__version__"}:
        assert re.search(rf"\b{name}\b", introduction), name
        if callable(definition := getattr(module, name)):
            assert docstring_of(definition).splitlines()[0] in page, name


def test_the_compiled_loops_have_the_help_of_the_fallback():
    """A failure after an edit of the fallback's docstrings means that the extension must be built again."""
    for name in mapreduce.__all__:
        if name in fallback.__all__:
            chosen, plain = getattr(loops, name), getattr(fallback, name)
            assert inspect.getdoc(chosen) == inspect.getdoc(plain)
            expected = [each.replace(annotation=each.empty) for each in inspect.signature(plain).parameters.values()]
            shown = [each.replace(annotation=each.empty) for each in inspect.signature(chosen).parameters.values()]
            assert shown == expected
    for name in members_of(fallback.TaskView):
        assert inspect.getdoc(getattr(loops.TaskView, name)) == inspect.getdoc(getattr(fallback.TaskView, name))


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_example_works_by_itself_in_an_empty_directory(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(docstring_of(PUBLIC[name]), {"__name__": "__main__"}, name, None, 0)
    differences = []
    outcome = doctest.DocTestRunner(verbose=False).run(example, out=differences.append)
    assert outcome.attempted and not outcome.failed, "".join(differences)

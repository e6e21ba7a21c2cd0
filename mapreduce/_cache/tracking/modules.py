"""Record the modules that a process imports, and notice compiled packages among them."""

import ast
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from ..._os import clock, user_code
from ..._serialize import module_origins
from ..._serialize.import_hooks import adapting_loaders, around_imports
from . import dependencies
from .clocks import ClockFinder
from .dependencies import ABSENT_MODULE, CLOCK, MODULE, PACKAGE, UNKNOWN
from .log import DependencyLog
from .module_fingerprints import IMPORT, WHOLE, ModuleFingerprints

# Compiled packages that open files only through Python, or not at all. docs/cache.md lists the well-known ones.
TRANSPARENT_PACKAGES = frozenset(
    (
        *("mapreduce", "numpy", "msgspec", "pydantic", "pydantic_core", "orjson", "ujson", "simplejson", "msgpack"),
        *("regex", "yaml", "markupsafe", "wrapt", "xxhash", "mmh3", "zlib_ng", "isal", "backports", "zstandard"),
        *("lz4", "brotli", "charset_normalizer", "aiohttp", "multidict", "yarl", "frozenlist", "propcache", "jiter"),
    )
)
_OPAQUE_STANDARD_MODULES = ("_dbm", "_gdbm")
# pyarrow's compiled code imports these when we hand it a list, or call a method of an array such as `take`.
# The user's own import of either is noted before the module runs.
_IMPORTED_BY_PYARROW = ("pandas", "pyarrow.compute")

_importing: ContextVar[tuple[str, ...]] = ContextVar("installed packages that are being imported", default=())


def _top_level(module: str) -> str:
    return module.partition(".")[0]


def installed_package_of(module: str) -> str | None:
    """Return the installed package that a loaded module belongs to, unless it is known to open files through Python."""
    path = module_origins.globals_of(sys.modules.get(module)).get("__file__")
    is_installed = isinstance(path, str) and module_origins.is_installed(path)
    if is_installed and _top_level(module) not in TRANSPARENT_PACKAGES:
        return _top_level(module)
    return None


class ModuleTracker:
    """Makes the user's modules and installed packages dependencies of the tasks that run after their import."""

    def __init__(self, log: DependencyLog, on_unobserved: Callable[[str], None], in_caller: bool) -> None:
        self._log = log
        self._on_unobserved = on_unobserved
        self._seen = {*module_origins.MAIN_NAMES}
        self._process_began = clock.start_of_this_process()
        self._tracking_began = time.time()
        self._imported_by_tasks: list[tuple[CodeType, dict[str, Any]]] = []
        self.is_loading_bundle = False
        # Packages that may read files unseen. In the caller, they have read unseen whatever their imports did.
        self._opaque: set[str] = set()
        if in_caller:
            self._opaque.update(filter(None, map(installed_package_of, list(sys.modules))))

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Track the imports inside the block."""
        with adapting_loaders(self._adapt, self._note_absent), around_imports(self._running_module):
            yield

    def note_import_statement(self, module: str) -> None:
        """Note that the user's code asks for a module, which the engine may have loaded already."""
        if _top_level(module) in self._opaque or (_top_level(module) == "pandas" and "pyarrow" in self._opaque):
            self._report_opaque(_top_level(module))

    def note_extension(self, module: str, path: str) -> None:
        """Note that a compiled module is being loaded."""
        chain = _importing.get()
        if module in _OPAQUE_STANDARD_MODULES:
            package = "dbm"
        elif not module_origins.is_installed(path) and not module_origins.is_user_file(path):
            return
        elif chain and "." not in module:  # it lies beside the package that imports it, as _duckdb does
            package = chain[-1]
        else:
            package = _top_level(module)
        if package not in TRANSPARENT_PACKAGES:
            self._opaque.update((*chain, package))
            if user_code.is_running():
                self._report_opaque(package)

    def _report_opaque(self, package: str) -> None:
        """Report a package whose reads cannot be seen, under the name of the outermost one that is being imported."""
        chain = _importing.get()
        self._on_unobserved(f"uses {chain[0] if chain else package}")

    @contextmanager
    def _running_module(self, name: str, namespace: dict[str, Any]) -> Iterator[None]:
        chain = _importing.get()
        is_ours = _top_level(name) == _top_level(__name__)
        if not is_ours and module_origins.is_installed(namespace.get("__file__") or ""):
            chain = (*chain, _top_level(name))
        token = _importing.set(chain)
        is_for_pyarrow = name in _IMPORTED_BY_PYARROW and "pyarrow" in self._opaque
        try:
            with user_code.Region(user_code.is_running() and not is_for_pyarrow and not is_ours):
                yield
        finally:
            _importing.reset(token)

    def _note_absent(self, name: str) -> None:
        self._log.add((ABSENT_MODULE, name, ""))

    def _adapt(self, loader: SourceFileLoader) -> None:
        """Make a loader fingerprint the user's source, and keep its reading of files from counting as the task's."""
        original_get_code = loader.get_code
        by_definition = self.is_loading_bundle

        def get_code(name: str) -> CodeType | None:
            vars(loader).pop("get_code", None)
            with user_code.suspended():
                if module_origins.is_user_file(loader.path):
                    return self._compile(name, loader, by_definition=by_definition)
                return original_get_code(name)

        vars(loader)["get_code"] = get_code

    def _compile(self, name: str, loader: SourceFileLoader, by_definition: bool) -> CodeType:
        """Compile the very source that is fingerprinted. Python's cache would miss an edit at the same size and time.

        A module of the bundle counts `by_definition`: for what its import runs, and for each definition that is taken
        from it. The rest of what the job reaches there is in the bundle, and so in the task's key.
        """
        tree = ast.parse(loader.get_data(loader.path), loader.path)
        fingerprints = ModuleFingerprints(tree)
        module = sys.modules.get(name)
        code = compile(tree, loader.path, "exec", dont_inherit=True)

        def note(member: str) -> None:
            self._log.add((MODULE, f"{name} {member} {loader.path}", fingerprints.of(member)))

        def on_access(member: str) -> bool:
            if not user_code.is_running():
                return False
            note(member)
            return True

        self._seen.add(name)
        if by_definition and module is not None and module_origins.globals_of(module).get("__loader__") is loader:
            note(IMPORT)
            fingerprints.watch(module, on_access)
        else:
            note(WHOLE)
            self._imported_by_tasks.append((code, module_origins.globals_of(module)))
        return code

    def note_imports(self) -> None:
        """Record the installed modules that have been imported, and the clocks that the user's late imports read."""
        clocks = ClockFinder()
        while self._imported_by_tasks:
            clocks.add_code(*self._imported_by_tasks.pop())
        for reading in clocks.readings():
            self._log.add((CLOCK, reading, dependencies.of_clock(reading)))
        for name in sys.modules.keys() - self._seen:
            self._seen.add(name)
            namespace = module_origins.globals_of(sys.modules.get(name))
            if not namespace.get("__spec__"):  # a script, whose code is in the bundle
                continue
            path = namespace.get("__file__")
            if isinstance(path, str) and (module_origins.is_user_file(path) or module_origins.is_installed(path)):
                with suppress(OSError):
                    self._note_imported(name, os.path.abspath(path))

    def _note_imported(self, name: str, path: str) -> None:
        """Record a module after its import. If its file may have changed since, the fingerprint is UNKNOWN."""
        status = os.stat(path)
        if module_origins.is_installed(path):
            # Either time will do, because uv's hard links change the second.
            is_unchanged = min(status.st_mtime, status.st_ctime) < self._process_began
            fingerprint = UNKNOWN
            if is_unchanged:
                fingerprint = dependencies.of_path(PACKAGE, path)
            self._log.add((PACKAGE, f"{name} {path}", fingerprint))
        else:
            fingerprint = UNKNOWN
            if status.st_ctime < self._tracking_began:
                fingerprint = dependencies.of_module(path)
            self._log.add((MODULE, f"{name} {WHOLE} {path}", fingerprint))

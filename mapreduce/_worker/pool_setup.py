"""Run a Pool's `setup` in a worker, and hold what it leaves for that worker's jobs."""

import sys
from collections.abc import Mapping
from typing import Any, TypeVar

from .._os.environment import ProcessEnvironment
from .._plan.messages import Attempt
from .._serialize import settings
from .._serialize.bundle_format import BundleTable
from .._serialize.referents import objects_inside
from .._serialize.unpickling import BundleLoader, LoadedBundle
from .tasks.context import AttemptState, Context, running
from .tasks.setup import run_setup

Value = TypeVar("Value")


class PoolState:
    """What a Pool's `setup` returned, and what it changed in this process."""

    def __init__(self, loader: BundleLoader, loaded: LoadedBundle, attempt: Attempt, worker: int) -> None:
        """Run the `setup` that has just been loaded, ahead of this attempt."""
        self._settings_before = loader.table.settings
        self._surroundings_before = ProcessEnvironment.of_this_process()
        modules_before = set(sys.modules)
        with running(Context(attempt, worker, _no_state_yet, AttemptState())):
            self.result = run_setup(loaded.payload, loaded.streams)
        self._settings_after = settings.capture()
        self._surroundings_after = ProcessEnvironment.of_this_process()
        self.modules_imported = sys.modules.keys() - modules_before
        self.generators = loaded.streams.made
        self.classes = loader.rebuilder.classes
        self.worker_object_paths = [entry.path for entry in loader.table.worker_objects]
        # A module's instance that is part of the state must not be set back to the caller's by the next job.
        claimed = set(map(id, loader.rebuilder.claimed))
        self.reserved = [part for part in objects_inside(self.result.state) if id(part) in claimed] if claimed else []

    def applied_to(
        self, table: BundleTable, surroundings: ProcessEnvironment
    ) -> tuple[BundleTable, ProcessEnvironment]:
        """Return a job's table and surroundings, with the settings and variables that `setup` chose."""
        before, after = self._surroundings_before, self._surroundings_after
        variables = _choices(before.env, after.env, surroundings.env)
        merged = ProcessEnvironment(
            path=_choice(before.path, after.path, surroundings.path),
            cwd=_choice(before.cwd, after.cwd, surroundings.cwd),
            env={name: text for name, text in variables.items() if text is not None},
        )
        return table._replace(settings=_choices(self._settings_before, self._settings_after, table.settings)), merged


def _no_state_yet() -> None:
    raise RuntimeError("context().state is what `setup` returns, which has not returned yet")


def _choice(before_setup: Value, after_setup: Value, callers: Value) -> Value:
    """Return what `setup` chose, unless the caller has chosen anew since it made the Pool."""
    return after_setup if callers == before_setup else callers


def _choices(before: Mapping[str, Any], after: Mapping[str, Any], callers: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _choice(before.get(name), after.get(name), callers.get(name)) for name in {**callers, **after}}

"""Call the `setup` of a job or of a Pool."""

from collections.abc import Callable
from types import CoroutineType
from typing import Any, NamedTuple

from ..._os import activity, user_code
from ..._serialize.rng import TaskRngs
from ...errors import blaming


class SetupResult(NamedTuple):
    """What came of calling `setup`."""

    state: Any  # what it returned
    drawn: set[int]  # the seeds of the caller's random generators that it drew from


@activity.counts_as("starting")
def run_setup(setup: Callable[[], object], streams: TaskRngs) -> SetupResult:
    """Call `setup`, plain or async, with the random generators as the caller had them."""
    with streams.for_setup() as drawn, blaming("setup"), user_code.running():
        state = setup()
        if type(state) is CoroutineType:
            from . import event_loop

            state = event_loop.start(state).result()
        return SetupResult(state, drawn)  # inside the block, so that the search for generators can reach the state

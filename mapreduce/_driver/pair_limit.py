"""End a job of maps as soon as its first tasks have given enough pairs."""

from .._plan.messages import Assignment, Attempt, Event, Failed
from .._plan.outcomes import Accepted, Outcome
from .._plan.stages import Stage
from .coordinator import Workers


class PairLimit:
    """Stands between the coordinator and the backend, and follows the *front*: the first map that is not done.

    A later task may turn out not to be needed, so its failure is held back until it is at the front. The job's outcome
    then does not depend on which worker was quicker.
    """

    def __init__(self, limit: int, stage: Stage, accepted: Accepted, workers: Workers) -> None:
        self._limit = limit
        self._planned = list(stage.planned)
        self._accepted = accepted
        self._workers = workers
        self._held: dict[Attempt, Failed] = {}
        self._leading: dict[int, Outcome] = {}  # the tasks before the front
        self._pairs = 0  # that those gave
        self._planned_done = 0
        self._slices_done = 0  # of the planned task that is at the front

    def is_reached(self) -> bool:
        """Move the front past the tasks that are done, and return whether those have given enough."""
        while self._pairs < self._limit and (front := self._front()) is not None:
            outcome = self._accepted.get(("map", front))
            if outcome is None:
                break
            self._leading[front] = outcome
            self._pairs += outcome.pairs
            if outcome.has_next_slice:
                self._slices_done += 1
            else:
                self._planned_done += 1
                self._slices_done = 0
        return bool(self._leading) and self._pairs >= self._limit

    def leading_outcomes(self) -> list[Outcome]:
        """Return the outcomes of the tasks that were needed, in order."""
        return list(self._leading.values())

    def _front(self) -> int | None:
        if self._planned_done == len(self._planned):
            return None
        return self._planned[self._planned_done] + self._slices_done

    def start(self, assignment: Assignment) -> None:
        self._workers.start(assignment)

    def stop(self, attempt: Attempt) -> None:
        self._held.pop(attempt, None)
        self._workers.stop(attempt)

    def want(self, workers: int) -> None:
        self._workers.want(workers)

    def poll(self, timeout: float) -> list[Event]:
        front = self._front()
        due = [attempt for attempt in self._held if front is None or attempt.task <= front]
        if due:
            return [self._held.pop(attempt) for attempt in due]
        events = []
        for event in self._workers.poll(timeout):
            if isinstance(event, Failed) and event.attempt.stage == "map" and not event.retry:
                self._held[event.attempt] = event
            else:
                events.append(event)
        return events

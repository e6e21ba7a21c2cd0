"""A cause of slowness that has been found in a job's history, and when it is worth telling."""

from typing import NamedTuple

from .cures import Cause
from .facts import Trait

_MIN_SHARE = 0.1
_MIN_SECONDS = 0.05


class Finding(NamedTuple):
    """Says what happened, and gives no advice: that is chosen by its `cause`."""

    seconds: float  # of wall time that it cost, as an estimate
    text: str
    cause: Cause | None = None
    traits: tuple[Trait, ...] = ()  # that hold for this finding, beyond those of the job

    def is_significant(self, total_seconds: float) -> bool:
        """Return whether it cost enough to matter in a job or pipeline of this length."""
        return self.seconds >= max(_MIN_SECONDS, _MIN_SHARE * total_seconds)

"""Define what each aggregate of `mapreduce.agg` computes.

An aggregate works on *partials*, which are results for some of a key's values. A map task spills partials, and a reduce
task merges those of each key in input order. How they are grouped makes no difference to the result.

- `base`: `Aggregator`, the interface that the engine uses, and how a value's field is found.
- `sums` and `choices`: the aggregates whose partials are small, such as `sum`, `std`, `max` and `top`.
- `lists`: those that keep every value, such as `median`.
- `custom`: `agg.Aggregate`, the base class for users.
- `job`: all of a job's aggregates together.

The compiled loops make the same partials and results for common values, and call this code for the others.
"""

from .base import Aggregator, Field
from .custom import Aggregate
from .job import Aggregates, AnyAggregate, PartialReducer

ACTIVITY = "reduce"  # for the report

__all__ = ["Aggregate", "Aggregates", "Aggregator", "AnyAggregate", "Field", "PartialReducer"]

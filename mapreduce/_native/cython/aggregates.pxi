# The compiled aggregates. `_shuffle/aggregates` defines what each computes, and handles what these files decline.
#
# A value goes through these files in order:
#
# 1. `aggregate_items.pxi` extracts an *item* from it for each aggregate, or `aggregate_cells.pxi` does from columns.
# 2. `aggregating_buffer.pxi` stages the items, and `aggregate_table.pxi` folds them into their key's *states*, with the
#    help of `aggregate_sums.pxi` and `aggregate_regions.pxi`.
# 3. At a spill, `aggregate_partials.pxi` encodes the states as *partials*, in the form that the Python code reads.
# 4. `aggregate_reducer.pxi` gathers a key's partials, and `aggregate_results.pxi` and `aggregate_statistics.pxi` make
#    the results.

from libc.math cimport INFINITY, NAN, isfinite, sqrt
from libc.string cimport memmove

from collections.abc import Mapping
from itertools import chain

include "aggregate_states.pxi"
include "aggregate_sums.pxi"
include "aggregate_regions.pxi"
include "aggregate_items.pxi"
include "aggregate_cells.pxi"
include "aggregate_table.pxi"
include "aggregate_partials.pxi"
include "key_cache.pxi"
include "aggregating_buffer.pxi"
include "aggregate_statistics.pxi"
include "aggregate_results.pxi"
include "aggregate_reducer.pxi"

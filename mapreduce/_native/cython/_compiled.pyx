# cython: language_level=3, binding=False, boundscheck=False, wraparound=False, cdivision=True
# cython: auto_pickle=False, always_allow_keywords=True
"""The shuffle's inner loops, compiled. `_native/fallback` has the same interface in plain Python.

A pair travels through the files in this order:

1. `emit.pxi` passes it to the current target, which for a map is `buffer.pxi` or `aggregating_buffer.pxi`.
2. `keys.pxi` and `value_encoder.pxi` turn it into bytes, and `hash_table.pxi` groups it by key.
3. When the table is full, `spill.pxi` sorts it (`sort.pxi`) and writes it as a run (`blocks.pxi`).
4. `merge.pxi` merges the runs, and `reduce.pxi` calls reduce with values from `value_decoder.pxi`.
5. What reduce emits goes to a target of `output_targets.pxi` or `json_lines.pxi`. A table's rows go to
   `row_collector.pxi`, and then through `cell_packing.pxi` or `table_lines.pxi`.

`csv_scanner.pxi`, `columns.pxi` and `map_records.pxi` speed up the reading of input. `task_state.pxi`,
`record_cursor.pxi` and `pending_effects.pxi` do the work that counters, positions and skipping need for each record.

The files are included, not imported, so that the C compiler can inline across them. They share one namespace, and
these conventions:

- `put_*` appends to a growing `Bytes`, and `write_*` writes at a pointer for which the caller has reserved room.
- `take_*` consumes from the front of a `Span`, and raises if the bytes are malformed.
- A function that is declared `int ... except -1` and has no result returns 0. The -1 signals an exception.
- A local named `owner` is there to keep alive the object that a `Span` points into.
"""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.contextvars cimport get_value
from cpython.dict cimport PyDict_GetItem, PyDict_Next, PyDict_SetItem
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_AsDouble
from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE
from cpython.object cimport Py_TYPE, PyObject
from cpython.ref cimport Py_DECREF, Py_INCREF, Py_XDECREF
from cpython.sequence cimport PySequence_Fast_GET_ITEM, PySequence_Fast_GET_SIZE, PySequence_GetItem
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE, PyTuple_New, PyTuple_SET_ITEM
from libc.math cimport fabs, floor, fma, nextafter
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memchr, memcmp, memcpy, memset

import heapq
import os
import pickle
from itertools import chain
from sys import intern

from mapreduce._encoding import columns, key_types, limits, misuse, scalars
from mapreduce._native import effect_rules, join_inputs, routing, table_rows
from mapreduce._os.overflow import OverflowFile
from mapreduce._types.maps import MapEntries
from mapreduce.errors import CallbackError

cdef extern from "Python.h":
    void* PyThreadState_Get()
    bint PyIter_Check(object)
    bint PyGen_CheckExact(object)
    int PyIter_Send(object, object, PyObject**) except -1
    bint PyIndex_Check(object)
    object PyNumber_Index(object)
    Py_ssize_t reference_count "Py_REFCNT"(object)
    bint PyUnicode_IS_COMPACT_ASCII(object)
    Py_ssize_t PyUnicode_GET_LENGTH(object)
    void* PyUnicode_DATA(object)
    int PyUnicode_KIND(object)
    object PyUnicode_FromKindAndData(int, const void*, Py_ssize_t)
    object PyUnicode_New(Py_ssize_t, Py_UCS4)
    object PyUnicode_DecodeUTF8(const char*, Py_ssize_t, const char*)
    object PyUnicode_AsEncodedString(object, const char*, const char*)
    object PyObject_GenericGetDict(object, void*)
    int PyObject_GenericSetAttr(object, object, object) except -1
    Py_buffer* PyMemoryView_GET_BUFFER(object)
    int PyErr_CheckSignals() except -1

cdef extern from "machine.h":
    void prefetch(const void*)
    uint64_t swap_bytes(uint64_t)
    int leading_zeros(uint64_t)
    int trailing_zeros(uint64_t)
    bint add_overflows(int64_t, int64_t, int64_t*)
    bint multiply_overflows(int64_t, int64_t, int64_t*)
    uint64_t load64(const void*)
    uint32_t load32(const void*)
    void store64(void*, uint64_t)
    void store32(void*, uint32_t)
    void copy_exactly(uint8_t*, const uint8_t*, size_t)
    uint64_t mix(uint64_t, uint64_t)
    void load_head(const uint8_t*, size_t, uint64_t*)
    void load_short_text(object, size_t, uint8_t, uint64_t*)
    bint load_text_words(object, uint64_t*)
    bint read_int64(object, int64_t*)
    uint8_t* map_pages(size_t, bint)
    void unmap_pages(void*, size_t)

cdef size_t MAX_RECORD_BYTES = limits.MAX_RECORD_BYTES
cdef int MAX_KEY_DEPTH = limits.MAX_KEY_DEPTH

include "tags.pxi"  # setup.py generates this from _encoding/tags.py
include "bytes.pxi"
include "scalars.pxi"
include "scalar_values.pxi"
include "keys.pxi"
include "key_hash.pxi"
include "value_encoder.pxi"
include "value_decoder.pxi"
include "codec.pxi"
include "blocks.pxi"
include "columns.pxi"
include "map_records.pxi"
include "csv_scanner.pxi"
include "csv_numbers.pxi"
include "csv_times.pxi"
include "csv_cache.pxi"
include "csv_columns.pxi"
include "json_scanner.pxi"
include "emit.pxi"
include "pending_effects.pxi"
include "record_cursor.pxi"
include "task_state.pxi"
include "hash_table.pxi"
include "sort.pxi"
include "key_staging.pxi"
include "buffer.pxi"
include "spill.pxi"
include "merge.pxi"
include "join.pxi"
include "reduce.pxi"
include "aggregates.pxi"
include "scalar_text.pxi"
include "pair_cells.pxi"
include "output_targets.pxi"
include "json_lines.pxi"
include "plain_cells.pxi"
include "row_collector.pxi"
include "cell_packing.pxi"
include "table_lines.pxi"
include "pair_columns.pxi"
include "pair_chunks.pxi"
include "sort_keys.pxi"
include "docstrings.pxi"

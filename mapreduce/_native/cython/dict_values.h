/* Replacing a dict's values by their places, without looking their keys up. */
#include <Python.h>
#include <stdint.h>

/* The start of a dict's table in CPython 3.11 to 3.14, from Include/internal/pycore_dict.h. The hash index is followed
   by the entries, in the order of their insertion. */
typedef struct {
    Py_ssize_t references;
    uint8_t log2_size, log2_index_bytes, kind;
    uint32_t version;
    Py_ssize_t usable, entries;
    char index[];
} DictTable;
typedef struct { PyObject *key, *value; } TextKeyEntry;
#define ONLY_TEXT_KEYS 1 /* the `kind` of a table that has such entries */

/* Give a new value to the key at `place` in an exact dict that nothing else refers to, and return 1. Return 0 unless the
   dict has `size` text keys, has had none deleted, and has this very `key` there. Return -1 for an exception. */
static inline int replace_dict_value(PyObject *dict, Py_ssize_t size, Py_ssize_t place, PyObject *key, PyObject *value) {
#if PY_VERSION_HEX < 0x030F0000 && !defined(Py_GIL_DISABLED)
    DictTable *table = (DictTable *)((PyDictObject *)dict)->ma_keys;
    if (table->kind != ONLY_TEXT_KEYS || table->entries != size || PyDict_GET_SIZE(dict) != size) return 0;
    TextKeyEntry *entry = (TextKeyEntry *)(table->index + ((size_t)1 << table->log2_index_bytes)) + place;
    if (entry->key != key) return 0;
    if (PyType_IS_GC(Py_TYPE(value))) /* the garbage collector may have to start tracking the dict */
        return PyDict_SetItem(dict, key, value) ? -1 : 1;
    PyObject *earlier = entry->value;
    entry->value = Py_NewRef(value);
    Py_DECREF(earlier);
    return 1;
#else
    return 0;
#endif
}

/* Direct access to the entries of a dict, so that a row's values can be replaced without looking up each name. */
#include <Python.h>
#include <stdint.h>

typedef struct {
    PyObject *key, *value;
} TextEntry;

#if PY_VERSION_HEX < 0x030F0000 && !defined(Py_GIL_DISABLED) && !defined(PYPY_VERSION)

/* The head of `struct _dictkeysobject` in CPython 3.11 to 3.14. The hash table follows it, and then the entries. */
typedef struct {
    Py_ssize_t references;
    uint8_t log2_size, log2_table_bytes, kind;
    uint32_t version; /* not 0 if the interpreter has specialized code for these keys, as it does for globals */
    Py_ssize_t room, entries;
} DictKeys;

#define ONLY_TEXT_KEYS 1

/* Return a dict's entries if it has exactly `count`, has only text keys and has never lost one; or else NULL. */
static inline TextEntry *text_entries(PyObject *dict, Py_ssize_t count) {
    PyDictObject *fields = (PyDictObject *)dict;
    DictKeys *keys = (DictKeys *)fields->ma_keys;
    if (fields->ma_values || fields->ma_used != count) return NULL;
    if (keys->kind != ONLY_TEXT_KEYS || keys->version || keys->entries != count) return NULL;
    return (TextEntry *)((char *)(keys + 1) + ((size_t)1 << keys->log2_table_bytes));
}

#else
#define text_entries(dict, count) ((TextEntry *)NULL)
#endif

#define is_container(object) PyType_IS_GC(Py_TYPE(object))

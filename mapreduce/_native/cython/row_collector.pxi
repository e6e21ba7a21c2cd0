# Gathers a table's rows into a list of cells for each column. `fallback/tables.py` defines what it does.
#
# The common row takes no Python call: its columns are known, its cells are plain, and its folder has been met before. A
# cell that is not plain goes to its column's `convert`. Whatever else is new or wrong about a row, its cells are taken
# back, and the whole row goes to the stager's `check_row`, which alone raises errors.

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void*)


cdef inline list untracked_list():
    """Return a new list that the garbage collector does not visit. Staged cells are copies, so they form no cycle."""
    cdef list cells = []
    PyObject_GC_UnTrack(<void*>cells)
    return cells


@cython.final
cdef class PendingColumn:
    """Holds one column's cells. Rows that lack the column are filled in with None only when a later row has it."""

    cdef object name, convert
    cdef list cells
    cdef CellCopier copier
    cdef bint is_required
    cdef Py_ssize_t folder_index  # its place in `partition_by`, or -1

    cdef inline int append(self, cell, Py_ssize_t row) except -1:
        if PyList_GET_SIZE(self.cells) < row:
            self.fill_to(row)
        self.cells.append(cell)
        return 0

    cdef int fill_to(self, Py_ssize_t rows) except -1:
        while PyList_GET_SIZE(self.cells) < rows:
            self.cells.append(None)
        return 0

    cdef inline object staged(self, cell, size_t* size):
        """Return what to stage for a cell, and add about its bytes to `size`."""
        copied = self.copier.copy(cell, size, 0)
        if copied is not NO_COPY:
            return copied
        converted = self.convert(cell)
        size[0] += table_rows.cell_size(converted)
        return converted


@cython.final
cdef class RowCollector(Target):
    cdef object stager, widths_type, shape, key_names, value_names, encode_row, make_row
    cdef tuple partition_by
    cdef dict folders  # the stager's, by `table_rows.folder_key`
    cdef Merger merger
    cdef bint checks_every_row, keeps_whole, key_is_named, takes_dicts, drops_keys
    cdef public object widths
    cdef public size_t max_rows, max_bytes

    cdef list columns
    cdef dict columns_by_name
    cdef Py_ssize_t required_columns

    cdef readonly Py_ssize_t rows
    cdef size_t size
    cdef list keys, labels

    # These describe the row that is being added.
    cdef Py_ssize_t cells_added, required_added
    cdef list folder_cells

    def __init__(self, Codec codec not None, stager, Merger merger=None):
        self.codec = codec
        self.stager = stager
        self.merger = merger
        self.widths_type = stager.widths_type
        self.shape = stager.shape
        self.key_names = self.shape.key_names
        self.value_names = self.shape.value_names
        self.key_is_named = self.shape.key_is_named
        self.keeps_whole = self.shape.keeps_whole
        self.drops_keys = self.shape.drops_keys
        self.takes_dicts = stager.takes_dicts
        self.make_row = stager.make_row
        self.encode_row = stager.encode_row
        self.checks_every_row = stager.checks_every_row
        self.partition_by = stager.partition_by
        self.folders = stager.folders
        self.folder_cells = [NO_COPY] * len(self.partition_by)
        self.columns = []
        self.columns_by_name = {}
        self.keys = []
        self.labels = []

    def add_column(self, name, plain, convert):
        cdef PendingColumn column = PendingColumn()
        column.name = name
        column.convert = convert
        column.cells = untracked_list()
        column.copier = CellCopier(plain)
        column.is_required = "null" not in plain.kinds
        column.folder_index = self.partition_by.index(name) if name in self.partition_by else -1
        self.required_columns += column.is_required
        self.columns.append(column)
        self.columns_by_name[name] = column

    def staged_cells(self, name, list cells not None):
        cdef PendingColumn column = self.columns_by_name[name]
        cdef size_t size = 0
        return [column.staged(cell, &size) for cell in cells]

    def flush(self):
        self.guarded_drain(last=False)

    cdef int put(self, key, value) except -1:
        key = self.codec.checked_key(key)
        folder = None
        if not self.checks_every_row:
            folder = self.try_row(key, value)
        if folder is None:
            cells, folder = self.stager.check_row(key, value)
            for name, cell in (<dict?>cells).items():
                (<PendingColumn>self.columns_by_name[name]).append(cell, self.rows)
                self.size += table_rows.cell_size(cell)
        self.rows += 1
        self.keys.append(key)
        if self.merger is not None:
            self.labels.append(to_bytes(self.merger.group_key.data, self.merger.group_key.size))
            self.size += self.merger.group_key.size
        elif PyTuple_GET_SIZE(self.partition_by):
            self.labels.append(folder)
        if <size_t>self.rows >= self.max_rows or self.size >= self.max_bytes:
            return self.guarded_drain(last=False)
        return 0

    cdef int put_columns(self, keys, values, Py_ssize_t count) except -1:
        if not self.stager.write_columns(keys, values, count):
            return Target.put_columns(self, keys, values, count)
        self.count += count
        return 0

    cdef bint takes_columns(self, keys, values) except -1:
        """Return whether the keys are valid. A value that a table refuses is never the record's fault."""
        return has_only_scalars(Column(columns.layout_of(keys)), True)

    cdef int drain(self) except -1:
        cdef PendingColumn column
        cdef dict cells = {}
        if not self.rows:
            return 0
        for column in self.columns:
            column.fill_to(self.rows)
            cells[column.name] = column.cells
            column.cells = untracked_list()
        keys, labels = self.keys, self.labels
        self.keys = []
        self.labels = []
        self.rows = self.size = 0
        self.stager.write_rows(cells, keys, labels)
        return 0

    cdef inline object try_row(self, key, value):
        """Add a row's cells, and return its folder, or "" if it has none. Return None if `check_row` must see it."""
        cdef PendingColumn column
        cdef size_t size = self.size
        folder = None
        try:
            if self.put_row(key, value):
                folder = self.known_folder()
        except Exception:
            pass  # `check_row` meets the same error, and explains it
        finally:
            if folder is None:
                self.size = size
                for column in self.columns:
                    del column.cells[self.rows :]
        return folder

    cdef inline bint put_row(self, key, value) except -1:
        cdef Py_ssize_t index
        for index in range(PyList_GET_SIZE(self.folder_cells)):
            self.folder_cells[index] = NO_COPY
        widths = None
        if type(value) is tuple and len(<tuple>value) and type((<tuple>value)[0]) is self.widths_type:
            widths, value = value
        if widths is not self.widths and widths != self.widths:
            return False
        if self.encode_row is not None:
            return self.put_line(key, value)
        self.cells_added = self.required_added = 0
        if (key is not None or self.key_is_named) and not self.put_cells("key", key, self.key_names):
            return False
        return (
            self.put_cells("value", value, self.value_names)
            and self.required_added == self.required_columns
            and self.cells_added > PyTuple_GET_SIZE(self.partition_by)
        )

    cdef bint put_line(self, key, value) except -1:
        """Add a row of a format that has no columns, as one cell of bytes."""
        cdef Py_ssize_t index
        if self.takes_dicts and type(value) is dict and (self.drops_keys or key is None):
            row = value
        else:
            row = self.make_row(key, value)
        for index in range(PyTuple_GET_SIZE(self.partition_by)):
            self.folder_cells[index] = row[self.partition_by[index]]
        cdef bytes line = self.encode_row(row)
        (<PendingColumn>self.columns[0]).append(line, self.rows)
        self.size += len(line) + CELL_BYTES
        return True

    cdef inline bint put_cells(self, role, given, names) except -1:
        """Add the cells of a key or a value, as `RowShape.cells_of` names them."""
        if self.keeps_whole:
            return self.put_cell(names, given)
        if type(names) is str:
            if type(given) is dict:
                return self.put_fields(<dict>given)
            if type(given) is tuple:
                return self.put_items(table_rows.numbered_names(names, len(<tuple>given)), <tuple>given)
            if type(given) is list or cell_kind(given) != OTHER_CELL:
                return self.put_cell(names, given)
        elif not len(<tuple>names):
            return True
        elif type(given) is tuple and len(<tuple>given) == len(<tuple>names):
            return self.put_items(<tuple>names, <tuple>given)
        elif len(<tuple>names) == 1 and cell_kind(given) != OTHER_CELL:
            return self.put_cell((<tuple>names)[0], given)
        register_scalar_once(type(given))
        return self.put_fields(self.shape.cells_of(role, given))

    cdef inline bint put_fields(self, dict fields) except -1:
        for name, cell in fields.items():
            if not self.put_cell(name, cell):
                return False
        return True

    cdef inline bint put_items(self, tuple names, tuple items) except -1:
        cdef Py_ssize_t index
        for index in range(len(items)):
            if not self.put_cell(names[index], items[index]):
                return False
        return True

    cdef inline bint put_cell(self, name, cell) except -1:
        """Add one cell. Return False if its column is new, or if this row has a cell in it already."""
        cdef PyObject* entry = NULL
        if self.cells_added < PyList_GET_SIZE(self.columns):  # most rows have all columns, in their order
            entry = PyList_GET_ITEM(self.columns, self.cells_added)
        if entry == NULL or (<PendingColumn>entry).name is not name:
            if type(name) is not str:
                return False
            entry = PyDict_GetItem(self.columns_by_name, name)
            if entry == NULL:
                return False
        if PyList_GET_SIZE((<PendingColumn>entry).cells) > self.rows:
            return False
        (<PendingColumn>entry).append((<PendingColumn>entry).staged(cell, &self.size), self.rows)
        if (<PendingColumn>entry).folder_index >= 0:
            self.folder_cells[(<PendingColumn>entry).folder_index] = cell
        self.cells_added += 1
        self.required_added += (<PendingColumn>entry).is_required
        return True

    cdef inline object known_folder(self):
        """Return the current row's folder if the stager has met it, "" if the table has no folders, and else None."""
        if not PyList_GET_SIZE(self.folder_cells):
            return ""
        if PyList_GET_SIZE(self.folder_cells) == 1:
            return self.folders.get(folder_key_of(self.folder_cells[0]))
        return self.folders.get(tuple([folder_key_of(cell) for cell in self.folder_cells]))


cdef inline object folder_key_of(cell):
    """Return what `table_rows.folder_key_of` does, without a call for the most common types."""
    if cell_kind(cell) & (STR_CELL | INT_CELL | DATE_CELL | NONE_CELL):
        return cell
    return table_rows.folder_key_of(cell)


def rows_by_label(list labels not None):
    cdef dict groups = {}
    cdef PyObject* entry
    cdef uint32_t row
    for row in range(len(labels)):
        label = labels[row]
        entry = PyDict_GetItem(groups, label)
        if entry == NULL:
            groups[label] = RowIndexes()
            entry = PyDict_GetItem(groups, label)
        put(&(<RowIndexes>entry).indexes, &row, 4)
    return {label: (<RowIndexes>group).as_bytes() for label, group in groups.items()}


@cython.final
cdef class RowIndexes:
    cdef Bytes indexes

    def __dealloc__(self):
        release(&self.indexes)

    cdef bytes as_bytes(self):
        return to_bytes(self.indexes.data, self.indexes.size)

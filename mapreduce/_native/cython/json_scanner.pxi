# Divides a block of JSON Lines into the cells of its top-level fields, without making a dict for each line.
#
# It checks all of the block's syntax, and takes the block only if each line is one object that msgspec would parse too.
# It gives up on anything doubtful: a blank line, NaN, half a surrogate pair, a repeated key, a number or a depth near
# Python's limits. `read/_lines.py` then parses that block line by line, which is what defines a bad record.
#
# A `skip_json_*` function takes the address of a token, and returns the address after it, or NULL to give up. A `bytes`
# object ends in a zero byte, which no token may hold, so reading one byte at a time needs no other check of the end.

cdef enum:
    # The types of cell. JSON_OTHER is an array, an object, or an integer of over 64 bits.
    JSON_NULL, JSON_BOOL, JSON_INT, JSON_FLOAT, JSON_TEXT, JSON_OTHER, JSON_TYPES

cdef enum:
    MAX_JSON_DEPTH = 64
    LONGEST_JSON_NUMBER = 100

cdef struct JsonCell:
    uint32_t row
    uint32_t start, size  # of its text in the block
    uint32_t kind


cdef inline const uint8_t* skip_json_spaces(const uint8_t* at) noexcept:
    while at[0] == c" " or at[0] == c"\t":
        at += 1
    return at


cdef inline const uint8_t* skip_json_digits(const uint8_t* at) noexcept:
    """Skip one or more digits."""
    cdef const uint8_t* start = at
    while <uint8_t>(at[0] - c"0") < 10:
        at += 1
    return at if at > start else NULL


cdef inline const uint8_t* skip_json_word(const uint8_t* at, const char* word) noexcept:
    while word[0]:
        if at[0] != <uint8_t>word[0]:
            return NULL
        at += 1
        word += 1
    return at


cdef inline int read_hex(const uint8_t* at) noexcept:
    """Return the number that four hexadecimal digits spell, or -1."""
    cdef int index, number = 0
    for index in range(4):
        if <uint8_t>(at[index] - c"0") < 10:
            number = 16 * number + at[index] - c"0"
        elif <uint8_t>((at[index] | 32) - c"a") < 6:
            number = 16 * number + (at[index] | 32) - c"a" + 10
        else:
            return -1
    return number


cdef const uint8_t* skip_json_escape(const uint8_t* at, int* character) noexcept:
    """Skip an escape, or the two that make a surrogate pair, and store the character that it stands for."""
    cdef const char* letters = b'"\\/bfnrt'
    cdef const char* meanings = b'"\\/\b\f\n\r\t'
    cdef const char* letter = <const char*>memchr(letters, at[1], 8)
    if letter != NULL:
        character[0] = meanings[letter - letters]
        return at + 2
    cdef int low, high = read_hex(at + 2) if at[1] == c"u" else -1
    if high < 0:
        return NULL
    if not 0xD800 <= high < 0xE000:
        character[0] = high
        return at + 6
    if high >= 0xDC00 or at[6] != c"\\" or at[7] != c"u":
        return NULL
    low = read_hex(at + 8)
    if not 0xDC00 <= low < 0xE000:
        return NULL
    character[0] = 0x10000 + ((high - 0xD800) << 10) + low - 0xDC00
    return at + 12


cdef inline uint64_t special_bytes(uint64_t word) noexcept:
    """Return a word whose lowest set bit is in the first byte that is a quote, a backslash or a control character."""
    cdef uint64_t ones = 0x0101010101010101ULL
    # With this bit flipped, a quote is the one character between the control characters and 0x21.
    cdef uint64_t flipped = word ^ 2 * ones, backslashes = word ^ 0x5C * ones
    return ((flipped - 0x21 * ones) | (backslashes - ones)) & ~word & 0x80 * ones


cdef inline const uint8_t* skip_json_string(const uint8_t* at, const uint8_t* end) noexcept:
    cdef uint64_t special
    cdef int character
    at += 1
    while at != NULL:
        while end - at >= 8:
            special = special_bytes(load64(at))
            if special:
                at += trailing_zeros(special) >> 3
                break
            at += 8
        if at[0] == c'"':
            return at + 1
        if at[0] == c"\\":
            at = skip_json_escape(at, &character)
        elif at[0] < 0x20:
            return NULL
        else:
            at += 1
    return NULL


cdef inline const uint8_t* skip_json_number(const uint8_t* at, uint32_t* kind) noexcept:
    cdef const uint8_t* start = at
    cdef const uint8_t* exponent
    cdef int longest_exponent
    at += at[0] == c"-"
    at = at + 1 if at[0] == c"0" else skip_json_digits(at)
    kind[0] = JSON_INT
    if at != NULL and at[0] == c".":
        kind[0] = JSON_FLOAT
        at = skip_json_digits(at + 1)
    if at != NULL and at[0] | 32 == c"e":
        kind[0] = JSON_FLOAT
        longest_exponent = 3 if at[1] == c"-" else 2  # so that the number is finite
        exponent = at + 1 + (at[1] == c"-" or at[1] == c"+")
        at = skip_json_digits(exponent)
        if at != NULL and at - exponent > longest_exponent:
            return NULL
    if at == NULL or at - start > LONGEST_JSON_NUMBER:
        return NULL
    return at


cdef inline const uint8_t* skip_json_value(const uint8_t* at, const uint8_t* end, int depth, uint32_t* kind) noexcept:
    """Skip any value, and store its type. An integer is JSON_INT, whatever its size."""
    if at[0] == c'"':
        kind[0] = JSON_TEXT
        return skip_json_string(at, end)
    if at[0] == c"{" or at[0] == c"[":
        kind[0] = JSON_OTHER
        return skip_json_container(at, end, depth + 1)
    if at[0] == c"t" or at[0] == c"f":
        kind[0] = JSON_BOOL
        return skip_json_word(at, "true") if at[0] == c"t" else skip_json_word(at, "false")
    if at[0] == c"n":
        kind[0] = JSON_NULL
        return skip_json_word(at, "null")
    return skip_json_number(at, kind)


cdef inline const uint8_t* skip_json_colon(const uint8_t* at) noexcept:
    """Skip what lies between a key and its value. `at` may be NULL."""
    if at == NULL:
        return NULL
    at = skip_json_spaces(at)
    return skip_json_spaces(at + 1) if at[0] == c":" else NULL


cdef const uint8_t* skip_json_container(const uint8_t* at, const uint8_t* end, int depth) noexcept:
    cdef bint is_object = at[0] == c"{"
    cdef uint8_t closing = c"}" if is_object else c"]"
    cdef uint32_t kind
    at = skip_json_spaces(at + 1)
    if at[0] == closing:
        return at + 1
    while depth < MAX_JSON_DEPTH:
        if is_object:
            at = skip_json_colon(skip_json_string(at, end)) if at[0] == c'"' else NULL
        if at != NULL:
            at = skip_json_value(at, end, depth, &kind)
        if at == NULL:
            break
        at = skip_json_spaces(at)
        if at[0] == closing:
            return at + 1
        if at[0] != c",":
            break
        at = skip_json_spaces(at + 1)
    return NULL


cdef inline bint read_json_integer(Span text, int64_t* integer) noexcept:
    """Parse an integer that has been skipped, and return whether it fits in 64 bits."""
    cdef bint is_negative = text.start[0] == c"-"
    cdef uint64_t magnitude = 0
    text.start += is_negative
    if length(text) > 19:
        return False
    while text.start < text.end:
        magnitude = 10 * magnitude + (text.start[0] - c"0")
        text.start += 1
    integer[0] = <int64_t>(-magnitude if is_negative else magnitude)
    return magnitude < (1ULL << 63) + is_negative


cdef inline double read_json_real(Span text) except? -1:
    """Parse a float that has been skipped."""
    cdef NumberMarks marks
    cdef ParsedNumber number
    cdef double real = 0
    marks.point, marks.group_count = c".", 0
    if read_number(text, &marks, &number) and to_real(&number, &real):
        return real
    return float(to_str(text))


cdef int put_unescaped(Bytes* out, Span string) except -1:
    """Append the UTF-8 of a string that has been skipped. `string` includes its quotes."""
    cdef Span rest = span_of(string.start + 1, length(string) - 2)
    cdef const uint8_t* escape
    cdef int character, following, shift
    while True:
        escape = <const uint8_t*>memchr(rest.start, c"\\", length(rest))
        if escape == NULL:
            return put(out, rest.start, length(rest))
        put(out, rest.start, escape - rest.start)
        rest.start = skip_json_escape(escape, &character)
        following = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000)  # bytes after the first
        if following:
            put_byte(out, (0xFF80 >> following & 0xFF) | character >> 6 * following)
        else:
            put_byte(out, character)
        for shift in range(following - 1, -1, -1):
            put_byte(out, 0x80 | (character >> 6 * shift & 0x3F))


@cython.final
cdef class JsonField:
    """Holds the cells that one top-level name has in a block."""

    cdef bytes key  # as it was first spelled, with its quotes
    cdef bint is_wanted
    cdef Bytes cells  # an array of JsonCell, if it is wanted
    cdef Py_ssize_t lines_used  # the number of the last line that has it, counted from 1
    cdef uint32_t first_cell[JSON_TYPES]  # for each type, the position of its first cell plus one, or 0
    cdef int64_t low, high  # of its integers
    cdef PyObject* follower  # the field that came after it last, borrowed from `JsonCells.fields`

    def __dealloc__(self):
        release(&self.cells)

    cdef inline Py_ssize_t size(self) noexcept:
        return self.cells.size // sizeof(JsonCell)

    cdef inline JsonCell* cell(self, Py_ssize_t index) noexcept:
        return <JsonCell*>self.cells.data + index

    cdef inline int add(self, JsonCell cell, Span text) except -1:
        cdef int64_t integer
        if cell.kind == JSON_INT:
            if not read_json_integer(text, &integer):
                cell.kind = JSON_OTHER
            elif self.first_cell[JSON_INT]:
                self.low, self.high = min(self.low, integer), max(self.high, integer)
            else:
                self.low = self.high = integer
        (<JsonCell*>reserve(&self.cells, sizeof(JsonCell)))[0] = cell
        self.cells.size += sizeof(JsonCell)
        if not self.first_cell[cell.kind]:
            self.first_cell[cell.kind] = self.size()
        return 0


@cython.final
cdef class JsonCells:
    """The cells of a block of lines that end in line feeds. Nothing else may be used unless `is_scanned`.

    Only the fields in `wanted` are kept, unless it is None. `decode` is msgspec's, and makes all Python values.
    """

    cdef readonly bint is_scanned
    cdef readonly Py_ssize_t count  # of lines
    cdef readonly Py_ssize_t first_width  # the number of fields in the first line
    cdef readonly Py_ssize_t wanted_bytes  # in the cells that were kept
    cdef bytes data
    cdef object wanted, decode
    cdef dict fields  # by name
    cdef dict fields_by_key
    cdef JsonField line_start  # whose follower is the first field of a line

    def __cinit__(self, bytes data not None, wanted, decode):
        self.data, self.wanted, self.decode = data, wanted, decode
        self.fields, self.fields_by_key, self.line_start = {}, {}, JsonField()
        cdef Span rest = span_of_bytes(data)
        if length(rest) >= 1 << 30:
            return
        if not is_ascii(rest):
            try:
                data.decode()
            except UnicodeDecodeError:
                return
        while length(rest):
            if not self.take_object(&rest):
                return
            if not self.count:
                self.first_width = len(self.fields)
            self.count += 1
        self.is_scanned = True

    cdef int take_object(self, Span* rest) except -1:
        """Consume a line, keep its cells, and return whether it is one object."""
        cdef const uint8_t* at = skip_json_spaces(rest.start)
        cdef const uint8_t* start
        cdef JsonField field = self.line_start
        cdef JsonCell cell
        if at[0] != c"{":
            return False
        at = skip_json_spaces(at + 1)
        while field is not self.line_start or at[0] != c"}":
            field = self.take_field(&at, rest.end, field)
            start = skip_json_colon(at)
            if start == NULL or field.lines_used > self.count:
                return False
            field.lines_used = self.count + 1
            at = skip_json_value(start, rest.end, 0, &cell.kind)
            if at == NULL:
                return False
            if field.is_wanted:
                cell.row, cell.size = self.count, at - start
                cell.start = start - <const uint8_t*>PyBytes_AS_STRING(self.data)
                field.add(cell, span_of(start, cell.size))
                self.wanted_bytes += cell.size
            at = skip_json_spaces(at)
            if at[0] != c",":
                break
            at = skip_json_spaces(at + 1)
        if at[0] != c"}":
            return False
        at = skip_json_spaces(at + 1)
        rest.start = at + (at < rest.end)
        return at == rest.end or at[0] == c"\n"

    cdef inline JsonField take_field(self, const uint8_t** at, const uint8_t* end, JsonField previous):
        """Consume a key, and return its field. If there is no key, set the address to NULL."""
        cdef const uint8_t* start = at[0]
        cdef Span key
        if previous.follower != NULL:  # most lines have their fields in one order
            key = span_of_bytes((<JsonField>previous.follower).key)
            if length(key) <= <size_t>(end - start) and memcmp(start, key.start, length(key)) == 0:
                at[0] += length(key)
                return <JsonField>previous.follower
        at[0] = skip_json_string(start, end) if start[0] == c'"' else NULL
        if at[0] == NULL:
            return previous
        spelling = to_bytes(start, at[0] - start)
        field = self.fields_by_key.get(spelling)
        if field is None:
            field = self.fields_by_key[spelling] = self.field_of(spelling)
        previous.follower = <PyObject*>field
        return <JsonField>field

    cdef JsonField field_of(self, bytes key):
        """Return the field for a spelling of a key that has not been met before."""
        name = self.decode(key)
        cdef JsonField field = self.fields.get(name)
        if field is None:
            field = self.fields[name] = JsonField()
            field.key = key
            field.is_wanted = self.wanted is None or name in self.wanted
        return field

    cdef inline Span text_of(self, JsonCell* cell) noexcept:
        return span_of(<const uint8_t*>PyBytes_AS_STRING(self.data) + cell.start, cell.size)

    cdef JsonField field(self, name):
        """Return the field of a name, which has no cells if no line has it."""
        return self.fields.get(name) or JsonField()

    def names(self):
        """Return the names of the fields that were kept, in the order in which they first occur."""
        return [name for name, field in self.fields.items() if (<JsonField>field).is_wanted]

    cdef list own_values(self, JsonField field):
        """Return the values of a field in the lines that have it."""
        cdef Bytes array = Bytes(NULL, 0, 0, 0)
        cdef Py_ssize_t index
        cdef Span text
        if not field.size():
            return []
        try:
            for index in range(field.size()):
                text = self.text_of(field.cell(index))
                put_byte(&array, c"," if index else c"[")
                put(&array, text.start, length(text))
            put_byte(&array, c"]")
            return self.decode(to_bytes(array.data, array.size))
        finally:
            release(&array)

    def values(self, name):
        """Return a field's value in each line, with None where it is missing."""
        cdef JsonField field = self.field(name)
        cdef list values = [None] * self.count
        cdef Py_ssize_t index
        for index, value in enumerate(self.own_values(field)[: field.size()]):
            values[field.cell(index).row] = value
        return values

    def rows(self):
        """Return a dict for each line, with those of the kept fields that it has."""
        cdef list rows = [{} for _ in range(self.count)]
        cdef JsonField field
        cdef Py_ssize_t index
        for name, field in self.fields.items():
            name = intern(name)
            for index, value in enumerate(self.own_values(field)[: field.size()]):
                PyDict_SetItem(rows[field.cell(index).row], name, value)
        return rows

    def samples(self, name):
        """Return values of a field that decide its type as all of them would.

        They are the first of each type in the order of the lines, and the extremes of the integers. For a field that
        holds arrays, objects or huge integers, they are all of its values.
        """
        cdef JsonField field = self.field(name)
        cdef int kind
        if field.first_cell[JSON_OTHER]:
            return self.values(name)
        by_kind = [[None], [False], [field.low, field.high], [0.0], [""]]
        firsts = sorted([(field.first_cell[kind], kind) for kind in range(JSON_OTHER) if field.first_cell[kind]])
        samples = [sample for _, kind in firsts for sample in by_kind[kind]]
        if field.size() < self.count:
            samples.append(None)
        return samples

    def buffers(self, name, int kind):
        """Return Arrow's buffers for a field as a column of SIGNED, REALS, BITS or TEXTS.

        Return None if a cell has another type, or is an integer that a float would round.
        """
        cdef JsonField field = self.field(name)
        cdef int cell_kind, allowed = {SIGNED: JSON_INT, REALS: JSON_FLOAT, BITS: JSON_BOOL, TEXTS: JSON_TEXT}[kind]
        cdef bint takes_ints = kind == REALS and -(1LL << 53) <= field.low and field.high <= 1LL << 53
        for cell_kind in range(JSON_BOOL, JSON_TYPES):
            if field.first_cell[cell_kind] and cell_kind != allowed and not (takes_ints and cell_kind == JSON_INT):
                return None
        validity = bytearray((self.count + 7) // 8)
        cdef uint8_t* bits = validity
        cdef Py_ssize_t index
        cdef JsonCell* cell
        for index in range(field.size()):
            cell = field.cell(index)
            bits[cell.row >> 3] |= (cell.kind != JSON_NULL) << (cell.row & 7)
        if kind == TEXTS:
            return [validity, *self.text_buffers(field)]
        return [validity, self.fixed_width_buffer(field, kind)]

    cdef bytearray fixed_width_buffer(self, JsonField field, int kind):
        buffer = bytearray((self.count + 7) // 8 if kind == BITS else 8 * self.count)
        cdef uint8_t* to = buffer
        cdef Py_ssize_t index
        cdef JsonCell* cell
        cdef int64_t integer = 0
        cdef double real = 0
        for index in range(field.size()):
            cell = field.cell(index)
            if cell.kind == JSON_BOOL:
                to[cell.row >> 3] |= (cell.size == 4) << (cell.row & 7)  # the length of "true"
            elif cell.kind == JSON_FLOAT:
                real = read_json_real(self.text_of(cell))
                memcpy(to + 8 * <size_t>cell.row, &real, 8)
            elif cell.kind == JSON_INT:
                read_json_integer(self.text_of(cell), &integer)
                real = integer
                memcpy(to + 8 * <size_t>cell.row, <void*>&real if kind == REALS else <void*>&integer, 8)
        return buffer

    cdef tuple text_buffers(self, JsonField field):
        """Return the offsets and the bytes of a field's strings."""
        offsets = bytearray(4 * (self.count + 1))
        cdef uint8_t* ends = offsets
        cdef Bytes text = Bytes(NULL, 0, 0, 0)
        cdef Py_ssize_t row, index = 0
        try:
            for row in range(self.count):
                if index < field.size() and field.cell(index).row == row:
                    if field.cell(index).kind == JSON_TEXT:
                        put_unescaped(&text, self.text_of(field.cell(index)))
                    index += 1
                store32(ends + 4 * (row + 1), text.size)
            return offsets, to_bytes(text.data, text.size)
        finally:
            release(&text)

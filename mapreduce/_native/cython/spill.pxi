# Write a table as a run: partition, sort, combine.

cdef enum:
    COMBINE_BYTES = 0x40000  # a combiner gets a key's values in lists of about this much


cdef inline bint is_builtin_fold(function) noexcept:
    return function is builtin_sum or function is builtin_min or function is builtin_max


cdef object builtin_sum = sum, builtin_min = min, builtin_max = max


@cython.final
cdef class Spiller:
    cdef Codec codec
    cdef uint32_t partitions
    cdef object new_run, partitioner, combine
    cdef Bytes items, grouped, combined

    def __init__(self, codec, partitions, new_run, partitioner, combine):
        self.codec, self.partitions, self.new_run = codec, partitions, new_run
        self.partitioner, self.combine = partitioner, combine

    cdef int write(self, Table* table, AggregatingBuffer folder) except -1:
        """A folder has the values of its keys itself."""
        cdef size_t count = table.count * (1 if self.partitioner is None else 2)
        cdef Item* items
        release(&table.index)  # its memory is the sort's
        self.items.expected = self.grouped.expected = table.entries.expected
        try:
            group_values(table, &self.grouped)
            items = <Item*>reserve(&self.items, 2 * count * sizeof(Item))
            self.place(table, items)
            return self.write_sorted(table, sort_items(table, items, items + count, self.partitions), folder)
        finally:
            release(&self.items)
            release(&self.grouped)
            release(&self.combined)

    cdef int place(self, Table* table, Item* items) except -1:
        cdef uint32_t number = 0, user_keys = 0 if self.partitioner is None else table.count
        cdef Span key
        while number < table.count:
            if number < user_keys:
                items[number].partition = self.ask_partitioner(table, entry_at(table, number))
                note_placement(table, number, items[number].partition)
            elif self.partitions > 1:
                key = key_of(table, entry_at(table, number))
                items[number].partition = partition_for(key.start, length(key), self.partitions)
            else:
                items[number].partition = 0
            number += 1
        return 0

    cdef int64_t ask_partitioner(self, Table* table, Entry* entry) except -1:
        key = self.codec.key_from(key_of(table, entry), form_of(table, entry))
        try:
            partition = self.partitioner(key, self.partitions)
            if not PyIndex_Check(partition) or not 0 <= PyNumber_Index(partition) < self.partitions:
                raise misuse.bad_partition(partition, self.partitions)
            return PyNumber_Index(partition)
        except (Exception, SystemExit) as error:
            raise CallbackError("partitioner", key) from error

    cdef int write_sorted(self, Table* table, Item* items, AggregatingBuffer folder) except -1:
        cdef BlockBuilder blocks = BlockBuilder(self.new_run())
        cdef uint8_t space[16]
        cdef size_t i
        cdef Entry* entry
        cdef Span key, values
        for i in range(table.count):
            if i + 16 < table.count:
                prefetch(entry_at(table, items[i + 16].entry))
                self.prefetch_contents(table, entry_at(table, items[i + 8].entry))
                if folder is not None:
                    folder.prefetch_partials(items[i + 16].entry, items[i + 4].entry)
            entry = entry_at(table, items[i].entry)
            key = key_of(table, entry)
            if folder is not None and key.start[0] != KEY_PLACEMENT:
                values = folder.encoded_partials(items[i].entry)
            else:
                values = self.logged_values(table, entry) if state_of(entry) >= SINGLE else write_inline_values(entry, space)
            if self.combine is not None and (state_of(entry) == MANY or values.start[0] == REPEAT):
                values = self.combine_values(self.codec.key_from(key, form_of(table, entry)), values)
            blocks.add(items[i].partition, key, form_of(table, entry), values)
        return blocks.finish()

    cdef inline Span logged_values(self, Table* table, Entry* entry) noexcept:
        if state_of(entry) == SINGLE:
            return span_of(table.log.data + entry.first, entry.second)
        return span_of(self.grouped.data + entry.first - entry.second, entry.second)

    cdef inline void prefetch_contents(self, Table* table, Entry* entry) noexcept:
        cdef Span values
        if entry.facts & SIZE_MASK > HEAD:
            prefetch(table.keys.data + entry.key_at)
        if state_of(entry) >= SINGLE:
            values = self.logged_values(table, entry)
            prefetch(values.start)
            prefetch(values.start + length(values) // 2)
            prefetch(values.end - 1)

    cdef Span combine_values(self, key, Span encoded) except *:
        cdef Stream stream = stream_of(encoded)
        cdef const uint8_t* start
        cdef list values
        try:
            result = self.codec.next_value(&stream)
            while has_more(&stream):
                values, start = [result], stream.span.start
                while has_more(&stream) and stream.span.start - start + 8 * len(values) < COMBINE_BYTES:
                    values.append(self.codec.next_value(&stream))
                result = self.combine(values) if is_builtin_fold(self.combine) else self.combine(key, values)
            self.combined.size = 0
            self.codec.put_value(&self.combined, result)
        except (Exception, SystemExit) as error:
            raise CallbackError("combine", key) from error
        return span_of(self.combined.data, self.combined.size)


cdef int note_placement(Table* table, uint32_t number, uint32_t partition) except -1:
    """Add a record of where a key went. All records of one key meet at one reducer, which compares them."""
    cdef Entry original = entry_at(table, number)[0]
    cdef size_t size = (original.facts & SIZE_MASK) + 1
    cdef uint64_t head[2]
    cdef uint8_t encoded[16]
    cdef uint8_t* to = reserve(&table.keys, size + 4 + length(form_of(table, &original)))
    to[0] = KEY_PLACEMENT
    memcpy(to + 1, key_of(table, &original).start, size - 1)
    load_head(to, size, head)
    cdef Entry* note = new_entry(table, head, size)
    table.keys.size += size
    if original.facts & HAS_FORM:
        put_form(table, note, form_of(table, &original))
    write_int(encoded, partition)
    note.first, note.second = load32(encoded), 1
    return 0

# Writes a hash table as a sorted run. It groups each key's values, assigns partitions, sorts the entries, applies any
# combiner, and packs the records into blocks.
#
# A custom partitioner must always send a key to the same partition, or that key would be reduced twice. To check this,
# each key gets a second, *placement* record, whose key is KEY_PLACEMENT and the original key, and whose value is the
# partition. These records are partitioned by hash, so all those of one key meet at one reducer, which compares them.

cdef enum:
    COMBINE_BYTES = 0x40000  # a combiner gets a key's values in lists of about this much


cdef inline bint is_builtin_fold(function) noexcept:
    return function is builtin_sum or function is builtin_min or function is builtin_max


cdef object builtin_sum = sum, builtin_min = min, builtin_max = max


@cython.final
cdef class Spiller:
    """Writes a buffer's table as a run, each time that the buffer spills."""

    cdef Codec codec
    cdef uint32_t partitions
    cdef object new_run, partitioner, combine
    cdef Bytes items, grouped, combined

    def __init__(self, codec, partitions, new_run, partitioner, combine):
        self.codec = codec
        self.partitions = partitions
        self.new_run = new_run
        self.partitioner = partitioner
        self.combine = combine

    cdef int write(self, HashTable* table, PartialWriter partials) except -1:
        """Write the table as a new run. Its index is freed, so the caller must reset it afterwards.

        `partials` writes the values of an `AggregatingBuffer`'s keys. It is None if the table has the values.
        """
        cdef size_t count = table.count
        cdef SortItem* items
        if self.partitioner is not None:  # each key gets a placement record
            count *= 2
        release(&table.index)  # the sort takes its share of the memory budget
        self.items.expected = self.grouped.expected = table.entries.expected
        try:
            group_values(table, &self.grouped)
            items = <SortItem*>reserve(&self.items, 2 * count * sizeof(SortItem))
            self.assign_partitions(table, items)
            return self.write_sorted(table, sort_items(table, items, items + count, self.partitions), partials)
        finally:
            release(&self.items)
            release(&self.grouped)
            release(&self.combined)

    cdef int assign_partitions(self, HashTable* table, SortItem* items) except -1:
        """Set the partition of each item. The table grows during the loop if placement records are added."""
        cdef uint32_t number = 0
        cdef uint32_t user_keys = 0 if self.partitioner is None else table.count
        cdef Span key
        while number < table.count:
            if number < user_keys:
                items[number].partition = self.ask_partitioner(table, entry_at(table, number))
                add_placement_record(table, number, items[number].partition)
            elif self.partitions > 1:
                key = key_of(table, entry_at(table, number))
                items[number].partition = partition_for(key.start, length(key), self.partitions)
            else:
                items[number].partition = 0
            number += 1
        return 0

    cdef int64_t ask_partitioner(self, HashTable* table, Entry* entry) except -1:
        """Return the partition that the user's partitioner chooses for an entry. Raise if it fails or is invalid."""
        key = self.codec.key_from(key_of(table, entry), form_of(table, entry))
        try:
            partition = self.partitioner(key, self.partitions)
            if not PyIndex_Check(partition) or not 0 <= PyNumber_Index(partition) < self.partitions:
                raise misuse.bad_partition(partition, self.partitions)
            return PyNumber_Index(partition)
        except (Exception, SystemExit) as error:
            raise CallbackError("partitioner", key) from error

    cdef int write_sorted(self, HashTable* table, SortItem* items, PartialWriter partials) except -1:
        """Write a record for each item in order, and prefetch the entries and values of those that follow."""
        cdef BlockBuilder blocks = BlockBuilder(self.new_run())
        cdef uint8_t space[16]
        cdef size_t i
        cdef Entry* entry
        cdef Span key, values
        for i in range(table.count):
            if i + 16 < table.count:
                prefetch(entry_at(table, items[i + 16].entry))
                self.prefetch_contents(table, entry_at(table, items[i + 8].entry))
                if partials is not None:
                    partials.prefetch_partials(items[i + 16].entry, items[i + 8].entry)
            entry = entry_at(table, items[i].entry)
            key = key_of(table, entry)
            if partials is not None and key.start[0] != KEY_PLACEMENT:
                partials.write(blocks, items[i].partition, key, form_of(table, entry), items[i].entry)
                continue
            if state_of(entry) >= SINGLE:
                values = self.logged_values(table, entry)
            else:
                values = write_inline_values(entry, space)
            if self.combine is not None and (state_of(entry) == MANY or values.start[0] == REPEAT):
                values = self.combine_values(self.codec.key_from(key, form_of(table, entry)), values)
            blocks.add(items[i].partition, key, form_of(table, entry), values)
        return blocks.finish()

    cdef inline Span logged_values(self, HashTable* table, Entry* entry) noexcept:
        """Return the values of a SINGLE or MANY entry. `group_values` must have run."""
        if state_of(entry) == SINGLE:
            return span_of(table.log.data + entry.first, entry.second)
        return span_of(self.grouped.data + entry.first - entry.second, entry.second)

    cdef inline void prefetch_contents(self, HashTable* table, Entry* entry) noexcept:
        cdef Span values
        if entry.packed & SIZE_MASK > HEAD:
            prefetch(table.keys.data + entry.key_at)
        if state_of(entry) >= SINGLE:
            values = self.logged_values(table, entry)
            prefetch(values.start)
            prefetch(values.start + length(values) // 2)
            prefetch(values.end - 1)

    cdef Span combine_values(self, key, Span encoded) except *:
        """Combine a key's values into one, and return it encoded. The bytes are valid until the next call.

        The combiner gets the values in lists of limited size, each of which starts with the result so far.
        """
        cdef ValueStream stream = stream_of(encoded)
        cdef const uint8_t* start
        cdef list values
        try:
            result = self.codec.next_value(&stream)
            while has_more(&stream):
                values = [result]
                start = stream.span.start
                while has_more(&stream) and stream.span.start - start + 8 * len(values) < COMBINE_BYTES:
                    values.append(self.codec.next_value(&stream))
                if is_builtin_fold(self.combine):
                    result = self.combine(values)
                else:
                    result = self.combine(key, values)
            self.combined.size = 0
            self.codec.put_value(&self.combined, result)
        except (Exception, SystemExit) as error:
            raise CallbackError("combine", key) from error
        return span_of(self.combined.data, self.combined.size)


cdef int add_placement_record(HashTable* table, uint32_t number, uint32_t partition) except -1:
    """Add an entry that records the partition to which the key of entry `number` went."""
    cdef Entry original = entry_at(table, number)[0]
    cdef size_t size = (original.packed & SIZE_MASK) + 1
    cdef uint64_t head[2]
    cdef uint8_t encoded[16]
    cdef uint8_t* to = reserve(&table.keys, size + 4 + length(form_of(table, &original)))
    to[0] = KEY_PLACEMENT
    memcpy(to + 1, key_of(table, &original).start, size - 1)
    load_head(to, size, head)
    cdef Entry* placement = new_entry(table, head, size)
    table.keys.size += size
    if original.packed & HAS_FORM:
        put_form(table, placement, form_of(table, &original))
    write_int(encoded, partition)
    placement.first = load32(encoded)
    placement.second = 1
    return 0

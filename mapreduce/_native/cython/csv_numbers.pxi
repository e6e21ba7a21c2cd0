# Parses the text of a CSV cell as a number or a bool.
#
# Only the common spellings, such as -12.50, 1,234 or 1e-5, are parsed here. A result of False does not make a cell
# invalid: it means that `read/_converters.py` must convert it.

cdef double FLOAT_POWERS_OF_TEN[23]
FLOAT_POWERS_OF_TEN[:] = [float(10**int(power)) for power in range(23)]

cdef enum:
    MAX_GROUP_MARKS = 3

# The characters with which a file writes its numbers.
cdef struct NumberMarks:
    uint8_t point
    int group_count
    Character groups[MAX_GROUP_MARKS]  # any of these may separate thousands

# A decimal number as it was written: -12.50 is negative, with the digits 1250 and 2 places.
cdef struct ParsedNumber:
    bint negative
    bint is_integer  # it has neither a point nor an exponent
    bint is_padded  # it has a plus or a leading zero, as codes and phone numbers do
    bint is_long  # it has over 19 digits, not counting leading zeros, so `digits` has overflowed
    uint64_t digits
    int places  # less any exponent
    Span mantissa  # its text without the sign and the exponent, if it is long


cdef inline bint is_digit(uint8_t byte) noexcept:
    return <uint8_t>(byte - c"0") < 10


cdef inline int read_digits(Span* text, uint64_t* digits) noexcept:
    """Consume digits, append them to `digits`, and return how many there were."""
    cdef const uint8_t* at = text.start
    cdef uint64_t total = digits[0]
    while at < text.end and is_digit(at[0]):
        total = 10 * total + (at[0] - c"0")
        at += 1
    cdef int count = at - text.start
    text.start = at
    digits[0] = total
    return count


cdef inline bint skip_byte(Span* text, uint8_t byte) noexcept:
    """Consume this byte if the text starts with it, and return whether it does."""
    if text.start == text.end or text.start[0] != byte:
        return False
    text.start += 1
    return True


cdef inline bint skip_group_mark(Span* text, const NumberMarks* marks) noexcept:
    cdef int index
    for index in range(marks.group_count):
        if length(text[0]) > marks.groups[index].size and is_character_at(text.start, marks.groups[index]):
            text.start += marks.groups[index].size
            return True
    return False


cdef inline int read_groups(Span* text, const NumberMarks* marks, int leading, uint64_t* digits) noexcept:
    """Consume the groups that follow a number's `leading` digits, and return how many digits they have.

    Return -1 unless they are grouped as in 1,234,567 or as in India's 12,34,567.
    """
    cdef int size, pairs = 0, triples = 0
    while skip_group_mark(text, marks):
        size = read_digits(text, digits)
        if size == 3:
            triples += 1
        elif size == 2 and not triples:
            pairs += 1
        else:
            return -1
    if pairs and (triples != 1 or leading > 2):
        return -1
    if triples and not 1 <= leading <= 3:
        return -1
    return 2 * pairs + 3 * triples


cdef int count_significant_digits(Span mantissa) noexcept:
    cdef int count = 0
    while mantissa.start < mantissa.end:
        count += is_digit(mantissa.start[0]) and (count > 0 or mantissa.start[0] != c"0")
        mantissa.start += 1
    return count


cdef inline bint read_short_number(Span text, uint8_t point, ParsedNumber* number) noexcept:
    """Parse up to eight bytes that are digits and at most one point, all at once. Return whether the text is that."""
    if not 0 < length(text) <= 8:
        return False
    # Each digit becomes its value, and the last one moves to the top byte. Adding 0x76 carries into bit 7 from 10 on.
    cdef uint64_t word = (load64(text.start) ^ 0x3030303030303030ULL) << 8 * (8 - length(text))
    cdef uint64_t before_point, others = (word + 0x7676767676767676ULL | word) & 0x8080808080808080ULL
    number.places = 0
    if others:
        number.places = leading_zeros(others) >> 3
        if others & others - 1 or (text.end - 1 - number.places)[0] != point or length(text) == 1:
            return False
        before_point = (others >> 7) - 1
        word = (word & before_point) << 8 | word & ~(before_point << 8 | 0xFF)
    word = (10 * word + (word >> 8)) & 0x00FF00FF00FF00FFULL  # neighbours join in pairs, then fours, then all eight
    word = (100 * word + (word >> 16)) & 0x0000FFFF0000FFFFULL
    number.digits = <uint32_t>(10000 * word + (word >> 32))
    number.is_integer = not others
    number.negative = number.is_long = False
    number.is_padded = text.start[0] == c"0" and length(text) > 1 and is_digit(text.start[1])
    return True


cdef inline bint read_cell_number(Span text, const NumberMarks* marks, ParsedNumber* number) noexcept:
    """Do as `read_number`, but faster, for a text after which eight bytes can be read."""
    return read_short_number(text, marks.point, number) or read_number(text, marks, number)


cdef bint read_number(Span text, const NumberMarks* marks, ParsedNumber* number) noexcept:
    """Parse a text that is not empty, and return whether it is a finite number."""
    cdef bint has_plus = text.start[0] == c"+", has_negative_exponent
    cdef uint64_t exponent = 0
    cdef int count, grouped = 0
    number.negative = text.start[0] == c"-"
    text.start += number.negative | has_plus
    number.mantissa = text
    number.digits = number.places = 0
    count = read_digits(&text, &number.digits)
    number.is_padded = has_plus or (count > 1 and number.mantissa.start[0] == c"0")
    if marks.group_count and text.start < text.end:
        grouped = read_groups(&text, marks, count, &number.digits)
        if grouped < 0 or (grouped and number.mantissa.start[0] == c"0"):
            return False
    number.is_integer = text.start == text.end
    if skip_byte(&text, marks.point):
        number.places = read_digits(&text, &number.digits)
    count += grouped + number.places
    number.mantissa.end = text.start
    number.is_long = count > 19 and count_significant_digits(number.mantissa) > 19
    if text.start == text.end:
        return count > 0
    if grouped or not count or not (skip_byte(&text, c"e") or skip_byte(&text, c"E")):
        return False
    has_negative_exponent = skip_byte(&text, c"-")
    if not has_negative_exponent:
        skip_byte(&text, c"+")
    if not 0 < read_digits(&text, &exponent) <= 3:
        return False
    number.places += <int>exponent if has_negative_exponent else -<int>exponent
    return text.start == text.end


cdef inline bint to_integer(const ParsedNumber* number, int64_t* integer) noexcept:
    """Return whether the number is an integer whose magnitude has up to 63 bits, and if so store it."""
    if not number.is_integer or number.is_long or number.digits >> 63:
        return False
    integer[0] = -<int64_t>number.digits if number.negative else <int64_t>number.digits
    return True


cdef inline bint to_wide_digits(const ParsedNumber* number, int128* digits) noexcept:
    """Return whether the number has up to 38 digits, and if so store them, without the sign."""
    digits[0] = number.digits
    if not number.is_long:
        return True
    if count_significant_digits(number.mantissa) > 38:
        return False
    cdef const uint8_t* at = number.mantissa.start
    digits[0] = 0
    while at < number.mantissa.end:
        if is_digit(at[0]):
            digits[0] = 10 * digits[0] + (at[0] - c"0")
        at += 1
    return True


cdef inline int128 ten_to_the(int power) noexcept:
    """Return a power of ten, from 0 to 38."""
    if power <= 19:
        return POWERS_OF_TEN[power]
    return <int128>POWERS_OF_TEN[19] * <int128>POWERS_OF_TEN[power - 19]


# The float that is nearest to a decimal number. The three distances are integers, in one common unit.
cdef struct NearestFloat:
    double real
    int128 error  # the number less the float
    int128 float_step  # from this float to the next
    int128 digit_step  # one in the number's last place


cdef inline int128 twice_magnitude(int128 distance) noexcept:
    return -2 * distance if distance < 0 else 2 * distance


cdef bint find_nearest_float(uint64_t digits, int places, NearestFloat* nearest) noexcept:
    """Round a number of 16 to 19 digits to a float. Return False if it is out of range, or a borderline case.

    A division of floats is off by a step or two at most. The float is `mantissa / 2**shift` and the number is
    `digits / 10**places`, so multiplying by both denominators gives the exact error, which fits in 128 bits.
    """
    if not 0 <= places <= 22:
        return False
    cdef double guess = digits / FLOAT_POWERS_OF_TEN[places]
    cdef uint64_t bits = load64(&guess)
    cdef int shift = 1075 - <int>(bits >> 52)
    cdef uint64_t mantissa = bits & (1ULL << 52) - 1 | 1ULL << 52
    cdef int64_t steps = 0
    if shift < 0:
        return False
    nearest.float_step = ten_to_the(places)
    nearest.digit_step = <int128>1 << shift
    nearest.error = (<int128>digits << shift) - <int128>mantissa * nearest.float_step
    while 2 * nearest.error > nearest.float_step:
        nearest.error -= nearest.float_step
        steps += 1
    while 2 * nearest.error < -nearest.float_step:
        nearest.error += nearest.float_step
        steps -= 1
    store64(&nearest.real, bits + steps)
    return twice_magnitude(nearest.error) != nearest.float_step and 1ULL << 52 < mantissa + steps < 1ULL << 53


cdef inline bint to_real(const ParsedNumber* number, double* real) noexcept:
    """Round a number to a float, and return whether that could be done here."""
    cdef NearestFloat nearest
    if number.is_long or not -22 <= number.places <= 22:
        return False
    if number.digits >> 53:
        if not find_nearest_float(number.digits, number.places, &nearest):
            return False
        real[0] = nearest.real
    elif number.places >= 0:  # both operands are exact, so one operation rounds correctly
        real[0] = number.digits / FLOAT_POWERS_OF_TEN[number.places]
    else:
        real[0] = number.digits * FLOAT_POWERS_OF_TEN[-number.places]
    if number.negative:
        real[0] = -real[0]
    return True


cdef inline bint survives_as_float(const ParsedNumber* number) noexcept:
    """Return True only if the `repr` of the number's float has the number's value.

    That holds for up to 15 digits. With more, no other number of as many digits may be nearer to the float, and neither
    neighbour with a digit less may round to it.
    """
    cdef uint64_t digits = number.digits
    cdef int last, places = number.places
    cdef NearestFloat nearest
    if number.is_long or not -280 < places < 280:
        return False
    while digits >= POWERS_OF_TEN[15] and digits % 10 == 0:
        digits //= 10
        places -= 1
    if digits < POWERS_OF_TEN[15]:
        return True
    last = digits % 10
    return (
        find_nearest_float(digits, places, &nearest)
        and twice_magnitude(nearest.error) < nearest.digit_step
        and twice_magnitude(nearest.error - last * nearest.digit_step) > nearest.float_step
        and twice_magnitude(nearest.error + (10 - last) * nearest.digit_step) > nearest.float_step
    )


cdef inline bint is_word(Span text, const char* word, size_t size) noexcept:
    """Return whether the text is this word of up to seven lower-case letters, in any case."""
    if length(text) != size:
        return False
    return short_word(text) | 0x20202020202020ULL >> 8 * (7 - size) == short_word(span_of(<const uint8_t*>word, size))


cdef inline bint read_true_or_false(Span text, int64_t* truth) noexcept:
    truth[0] = is_word(text, "true", 4)
    return truth[0] or is_word(text, "false", 5)


cdef inline bint read_bool(Span text, int64_t* truth) noexcept:
    """Parse any spelling of a bool in a text that is not empty, and return whether it is one."""
    if length(text) > 3:
        return read_true_or_false(text, truth)
    if length(text) > 1:
        truth[0] = is_word(text, "yes", 3)
        return truth[0] or is_word(text, "no", 2)
    truth[0] = text.start[0] == c"1" or is_word(text, "t", 1) or is_word(text, "y", 1)
    return truth[0] or text.start[0] == c"0" or is_word(text, "f", 1) or is_word(text, "n", 1)


cdef inline bint is_not_finite(Span text) noexcept:
    """Return whether the text is nan or inf, perhaps with a minus."""
    skip_byte(&text, c"-")
    return is_word(text, "nan", 3) or is_word(text, "inf", 3)

/* Direct access to the fields of Decimal, date and time objects, and arithmetic on 128-bit integers. */
#include <Python.h>
#include <datetime.h>
#include <stdint.h>

typedef __int128 int128 __attribute__((aligned(8)));
#define WORD_BASE 10000000000000000000ULL /* a Decimal stores 19 digits in each word */
#define add128_overflows(a, b, sum) __builtin_add_overflow(a, b, sum)
#define multiply128_overflows(a, b, product) __builtin_mul_overflow(a, b, product)

/* The layout of a Decimal. The decimal module has no C interface, so `register_scalar_type` checks this
   layout against a known number before it is used. `used` counts the words that hold digits. */
typedef struct {
    PyObject_HEAD
    Py_hash_t hash;
    uint8_t flags;
    int64_t exponent, digits, used, room;
    uint64_t *words;
    uint64_t inline_words[4];
} DecimalObject;

static inline int import_datetime_api(void) {
    if (PyDateTimeAPI == NULL) PyDateTime_IMPORT;
    return PyDateTimeAPI == NULL ? -1 : 0;
}
#define date_bytes(object) (((PyDateTime_Date *)(object))->data)
#define datetime_bytes(object) (((PyDateTime_DateTime *)(object))->data)
#define time_bytes(object) (((PyDateTime_Time *)(object))->data)
#define new_datetime(y, m, d, h, min, s, us, zone, fold) \
    PyDateTimeAPI->DateTime_FromDateAndTimeAndFold(y, m, d, h, min, s, us, zone, fold, PyDateTimeAPI->DateTimeType)
#define new_time(h, min, s, us, zone, fold) \
    PyDateTimeAPI->Time_FromTimeAndFold(h, min, s, us, zone, fold, PyDateTimeAPI->TimeType)

#define int_of_16_bytes(big_endian) _PyLong_FromByteArray(big_endian, 16, 0, 0)
#define low_word(number) PyLong_AsUnsignedLongLongMask(number)

/* Make a NumPy number as its C interface does, which puts the number's bits right after the object's header.
   The caller checks that the type has eight bytes there. */
static inline PyObject *new_numpy_scalar(PyObject *type, uint64_t bits) {
    PyObject *scalar = ((PyTypeObject *)type)->tp_alloc((PyTypeObject *)type, 0);
    if (scalar != NULL) memcpy(scalar + 1, &bits, 8);
    return scalar;
}

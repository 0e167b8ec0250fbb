# The scales of a quantized layer, as `Rounding` in byte_tile.pxd describes them.

cdef enum:
    LEAST_EXPONENT_IN_FLOATS = -15  # below this, a sum too large for a float might not saturate


cdef Scale _split(double real) noexcept:
    cdef int exponent
    cdef int64_t multiplier = <int64_t>(frexp(real, &exponent) * 2147483648.0 + 0.5)
    cdef int carry = multiplier >> 31
    return Scale(multiplier >> carry, exponent + carry) if exponent + carry >= -31 else Scale(0, 0)


def split_scale(double real):
    """From a finite real that is not negative, to a multiplier and an exponent."""
    cdef Scale scale = _split(real)
    return scale.multiplier, scale.exponent


cdef Rounding _quickest_rounding(const double* reals, Py_ssize_t count, bint is_rectified) noexcept:
    cdef int least = 0, greatest = -1
    cdef Scale scale
    cdef Py_ssize_t i
    for i in range(count):
        scale = _split(reals[i])
        least, greatest = min(least, scale.exponent), max(greatest, scale.exponent if scale.multiplier else -1)
    if v.CAN_ROUND_DOWN and LEAST_EXPONENT_IN_FLOATS <= least and greatest <= 0:
        return IN_FLOATS_RECTIFIED if is_rectified else IN_FLOATS
    return TWICE if greatest >= 0 else TWICE_RECTIFIED if is_rectified else TWICE_RIGHT


cdef void _set_scale(char* vectors, int lane, double real, Rounding rounding) noexcept:
    cdef Scale scale = _split(0 if rounding == ONCE else real)
    cdef double rounded = ldexp(scale.multiplier, scale.exponent - 31), coarse = ldexp(rint(ldexp(rounded, 23)), -23)
    cdef float* floats = <float*>vectors + lane
    if rounding == ONCE:
        (<double*>vectors)[lane] = min(real, 512.0)  # a sum of 1 already saturates, and a larger scale could overflow
    elif rounding == IN_FLOATS or rounding == IN_FLOATS_RECTIFIED:
        floats[0], floats[v.LANES] = coarse, rounded - coarse
        floats[2 * v.LANES] = 0.5 + (ldexp(0.5, scale.exponent) if scale.exponent else 0)
    else:
        (<int32_t*>vectors)[lane] = scale.multiplier
        (<int32_t*>vectors)[v.LANES + lane] = scale.exponent if scale.multiplier else -1


def scale_table(bytes doubles, Py_ssize_t channels, bint rounds_once, bint is_rectified):
    """The table and its rounding. The scales are repeated for as many channels as there are."""
    cdef const double* reals = <const double*>PyBytes_AS_STRING(doubles)
    cdef Py_ssize_t count = len(doubles) // sizeof(double), channel
    cdef Rounding rounding = ONCE if rounds_once else _quickest_rounding(reals, count, is_rectified)
    cdef bytearray table = bytearray(_padded(channels) * SCALE_BYTES)
    for channel in range(_padded(channels) if count else 0):
        _set_scale(<char*>table + channel // v.LANES * v.LANES * SCALE_BYTES, channel % v.LANES, reals[channel % count],
                   rounding)
    return bytes(table), rounding

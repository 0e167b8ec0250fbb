"""The counter-based generators Philox 4x32-10 and Threefry 2x32-20 (Salmon et al., SC 2011). A unit is a block."""

from libc.stdint cimport uint32_t, uint64_t

from runtime.kernel cimport DONE, Outcome, bind


cdef enum:  # operands
    STATE   # three 64-bit numbers: the key, the first block's counter and, for Philox, that counter's upper half
    OUTPUT


cdef Outcome _philox(const void* _params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const uint64_t* state = <const uint64_t*>operands[STATE]
    cdef uint64_t key = state[0], counter = state[1], upper = state[2], left, right
    cdef uint32_t* output = <uint32_t*>operands[OUTPUT]
    cdef uint32_t a, b, c, d, turn
    cdef Py_ssize_t block
    for block in range(first, last):
        a, b, c, d = <uint32_t>(counter + block), (counter + block) >> 32, <uint32_t>upper, upper >> 32
        for turn in range(10):
            left, right = <uint64_t>a * 0xD2511F53U, <uint64_t>c * 0xCD9E8D57U
            a = <uint32_t>(right >> 32) ^ b ^ (<uint32_t>key + turn * 0x9E3779B9U)
            c = <uint32_t>(left >> 32) ^ d ^ (<uint32_t>(key >> 32) + turn * 0xBB67AE85U)
            b, d = <uint32_t>right, <uint32_t>left
        output[4 * block], output[4 * block + 1], output[4 * block + 2], output[4 * block + 3] = a, b, c, d
    return DONE


cdef Outcome _threefry(const void* _params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const uint32_t* state = <const uint32_t*>operands[STATE]
    cdef uint32_t[3] keys = [state[0], state[1], state[0] ^ state[1] ^ 0x1BD11BDAU]
    cdef uint32_t[8] rotations = [13, 15, 26, 6, 17, 29, 16, 24]
    cdef uint64_t counter = (<const uint64_t*>state)[1]
    cdef uint32_t* output = <uint32_t*>operands[OUTPUT]
    cdef uint32_t a, b, turn
    cdef Py_ssize_t block
    for block in range(first, last):
        a, b = <uint32_t>(counter + block) + keys[0], <uint32_t>((counter + block) >> 32) + keys[1]
        for turn in range(20):
            a += b
            b = (b << rotations[turn % 8] | b >> (32 - rotations[turn % 8])) ^ a
            if turn % 4 == 3:
                a += keys[(turn // 4 + 1) % 3]
                b += keys[(turn // 4 + 2) % 3] + turn // 4 + 1
        output[2 * block], output[2 * block + 1] = a, b
    return DONE


def philox():
    """A block is four 32-bit words."""
    return bind(_philox, NULL, 0)


def threefry():
    """A block is two."""
    return bind(_threefry, NULL, 0)

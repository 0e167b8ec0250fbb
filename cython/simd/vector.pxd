# The vector layer: every type and primitive that a kernel may use, whatever the target.
# No pointer need be aligned, and a load may read a whole vector: see `OVERREAD_BYTES`.

from libc.stdint cimport int16_t, int32_t, uint8_t, uint32_t, uint64_t


cdef extern from "simd/vector.h" nogil:
    enum:
        VECTOR_BYTES
        LANES         # 32-bit lanes in a vector
        TILE_VECTORS  # how wide a matrix product's tile is; even
        TILE_SUMS     # how many accumulators stay in registers
        DOT_GROUP     # how many products `dot` adds to a lane: 4 of bytes, or 2 of 16-bit words
        DOT_UNSIGNED  # whether `dot` takes its inputs as unsigned
        CAN_ROUND_DOWN  # whether `f32_fma_down` and `f32_floor` may be called

    ctypedef struct f32 "vf32":
        pass
    ctypedef struct i32 "vi32":
        pass
    ctypedef struct i16 "vi16":
        pass
    ctypedef struct u8 "vu8":
        pass

    # Stores the first `size` bytes, 0 < size <= VECTOR_BYTES, and touches no others.
    void store_part(void* p, u8 x, Py_ssize_t size)

    Py_ssize_t opaque(Py_ssize_t x)  # x, hidden from the compiler: nothing that uses it is unrolled or hoisted

    f32 f32_load(const void* p)
    void f32_store(void* p, f32 x)
    f32 f32_held(f32 x)  # x, in a register: the compiler would rather load it again for each use
    f32 f32_splat(float x)
    f32 f32_add(f32 a, f32 b)
    f32 f32_sub(f32 a, f32 b)
    f32 f32_mul(f32 a, f32 b)
    f32 f32_div(f32 a, f32 b)
    f32 f32_fma(f32 a, f32 b, f32 c)  # a * b + c, rounded once where the target can
    f32 f32_sqrt(f32 x)
    f32 f32_larger(f32 a, f32 b)      # a if a > b, else b
    f32 f32_smaller(f32 a, f32 b)     # a if a < b, else b
    f32 f32_clamp(f32 x, f32 low, f32 high)  # NaN stays NaN
    i32 f32_less(f32 a, f32 b)        # all ones or zero
    i32 f32_less_equal(f32 a, f32 b)
    i32 f32_equal(f32 a, f32 b)
    f32 f32_swap(f32 x, int distance)    # lane i takes lane i ^ distance, a constant
    f32 f32_zip(f32 a, f32 b, int half)  # a[0], b[0], a[1], b[1], ... of the lower or upper half, a constant
    f32 f32_unzip(f32 a, f32 b, int parity)  # the even or the odd lanes of a, then of b
    f32 f32_select(i32 mask, f32 a, f32 b)
    i32 f32_bits(f32 x)
    u8 f32_bytes(f32 x)
    f32 f32_from_bits(i32 x)
    f32 f32_from_i32(i32 x)
    i32 f32_truncate(f32 x)           # x must be in range
    f32 f32_fma_down(f32 a, f32 b, f32 c)  # rounded towards minus infinity
    i32 f32_floor(f32 x)

    # Arithmetic wraps, and shift counts are from 0 to 31.
    i32 i32_load(const void* p)
    void i32_store(void* p, i32 x)
    void i32_store_bytes(void* p, i32 x)  # the low 8 bits of each lane
    void i32_store_words(void* p, i32 x)  # the low 16
    i32 i32_lane_numbers()
    i32 i32_splat(int32_t x)
    i32 i32_splat_pair(const void* p)  # two lanes, repeated
    i32 i32_from_u8(const void* p)
    i32 i32_from_u16(const void* p)
    i32 i32_add(i32 a, i32 b)
    i32 i32_sub(i32 a, i32 b)
    i32 i32_mul(i32 a, i32 b)
    i32 i32_and(i32 a, i32 b)
    i32 i32_or(i32 a, i32 b)
    i32 i32_xor(i32 a, i32 b)
    i32 i32_max(i32 a, i32 b)
    i32 i32_min(i32 a, i32 b)
    i32 i32_less(i32 a, i32 b)
    i32 i32_equal(i32 a, i32 b)
    bint i32_any(i32 mask)
    uint32_t i32_bits(i32 mask)  # one for each lane
    int count_bits(uint64_t bits)
    int lowest_bit(uint64_t bits)  # the number of the first that is set
    i32 i32_select(i32 mask, i32 a, i32 b)
    i32 i32_shift_left(i32 x, i32 bits)
    i32 i32_shift_right(i32 x, i32 bits)
    u8 i32_bytes(i32 x)
    # (x * multiplier + 2^30) >> 31, for a multiplier that is not negative.
    i32 i32_rounding_high_multiply(i32 x, i32 multiplier)
    # (i32_rounding_high_multiply(x, multiplier) + 2^(shift - 1)) >> shift, for shift >= 1, with no overflow.
    i32 i32_rescale_half_up(i32 x, i32 multiplier, i32 shift)
    # x * scales[lane] in double precision, with ties rounded away from zero. The result must fit.
    i32 i32_scale_rounded(i32 x, const double* scales)

    # Packing saturates, and leaves the lanes in an order of the target's choosing.
    # `i16_pack` of two such results gives all four vectors' lanes in order, as unsigned bytes.
    i16 i32_pack(i32 a, i32 b)
    u8 i16_pack(i16 ab, i16 cd)
    i16 i16_splat(int16_t x)
    i16 i16_add(i16 a, i16 b)  # b is small, and a sum far outside the range of a byte stays outside

    u8 u8_load(const void* p)
    void u8_store(void* p, u8 x)
    u8 u8_splat(uint8_t x)
    u8 u8_from_quarter(u8 x, int quarter)  # moves that quarter, a constant, to the front
    u8 u8_xor(u8 a, u8 b)
    u8 u8_max(u8 a, u8 b)
    u8 u8_min(u8 a, u8 b)
    u8 u8_lookup(const uint8_t* table, u8 index)  # the table has 256 entries

    # Exact dot products. A lane of inputs or weights holds a group of DOT_GROUP members.
    ctypedef int dot_member  # int8_t or int16_t
    int dot_position(int lane, int member)  # where a member lies in an operand of `dot`
    i32 dot(i32 sums, i32 inputs, i32 weights)
    i32 dot_group(i32 sums, const void* group, i32 weights)  # the same group of inputs in every lane
    i32 dot_weights(const void* p)          # from int8[LANES][DOT_GROUP]
    i32 dot_inputs(const void* p, u8 flip)  # LANES * DOT_GROUP bytes, xor flip, as groups for `dot_group`
    # Two operands of `dot`, whose lane i holds members[0][i] ^ flip, members[1][i] ^ flip, ...
    void dot_interleave(i32* pair, const uint8_t** members, u8 flip)

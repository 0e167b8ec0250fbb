# What follows a float product: a residual, a clamp, and then perhaps a curve.

cimport kernels.maths as maths
cimport simd.vector as v


cdef enum Curve:
    STRAIGHT
    PRELU  # with a slope for each channel
    HARD_SWISH


cdef struct FloatOutput:
    float low
    float high
    bint has_residual
    Curve curve


cdef inline void activate(v.f32* tile, const FloatOutput* p, const float* slopes, const int pixels,
                          const int vectors) noexcept nogil:
    """Of tile[pixel * vectors + vector], once it has its residual."""
    cdef int i
    for i in range(pixels * vectors):
        tile[i] = v.f32_clamp(tile[i], v.f32_splat(p.low), v.f32_splat(p.high))
    if p.curve == PRELU:
        for i in range(pixels * vectors):
            tile[i] = maths.prelu(tile[i], v.f32_load(slopes + i % vectors * v.LANES))
    elif p.curve == HARD_SWISH:
        for i in range(pixels * vectors):
            tile[i] = maths.hard_swish(tile[i])

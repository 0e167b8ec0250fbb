# Float 3x3 convolution by Winograd's F(4x4, 3x3), with the points 0, +-A, +-B and infinity.
#
# A 6x6 patch of the input gives a 4x4 tile of the output, from 36 products for each pair of channels and not 144.
# For a block of tiles, the patches are transformed, multiplied by 36 matrices, and transformed back.

cdef enum:
    TILE_SIDE = 4
    PATCH_SIDE = 6
    POSITIONS = 36

cdef enum:  # operands, after INPUT and PACKED
    ZEROS = RUN_OFFSETS  # a panel's biases
    PATCHES = SCRATCH    # [tile][position][input channel]
    TILES = SCALES       # [tile][position][channel of a panel]


cdef struct Winograd:
    Window window
    Py_ssize_t out_channels
    Py_ssize_t panel_width   # the weights are [position][panel][input channel][channel of a panel]
    bint is_in_pairs         # or else, in one panel, [position][pair of input channels][channel][input channel]
    Py_ssize_t block_tiles
    Py_ssize_t patch_bytes   # from one tile's to the next's
    Py_ssize_t tile_bytes
    float a
    float b
    FloatOutput output


cdef inline void _transform_inputs(const v.f32* d, const int step, char* target, Py_ssize_t target_step,
                                   float a, float b) noexcept nogil:
    cdef v.f32 product = v.f32_splat(a * a * b * b), minus_sum = v.f32_splat(-a * a - b * b), even, odd
    cdef float point, other
    cdef int i
    for i in range(2):
        v.f32_store(target + 5 * i * target_step,
                    v.f32_fma(product, d[i * step], v.f32_fma(minus_sum, d[(i + 2) * step], d[(i + 4) * step])))
        point, other = (b if i else a), (a if i else b)
        even = v.f32_fma(v.f32_splat(-other * other), d[2 * step], d[4 * step])
        odd = v.f32_fma(v.f32_splat(-other * other), d[step], d[3 * step])
        v.f32_store(target + (2 * i + 1) * target_step, v.f32_fma(v.f32_splat(point), odd, even))
        v.f32_store(target + (2 * i + 2) * target_step, v.f32_fma(v.f32_splat(-point), odd, even))


cdef inline void _transform_products(const v.f32* m, const int step, v.f32* y, float a, float b) noexcept nogil:
    cdef v.f32 even_a = v.f32_add(m[step], m[2 * step]), odd_a = v.f32_sub(m[step], m[2 * step])
    cdef v.f32 even_b = v.f32_add(m[3 * step], m[4 * step]), odd_b = v.f32_sub(m[3 * step], m[4 * step])
    y[0] = v.f32_add(v.f32_add(m[0], even_a), even_b)
    y[1] = v.f32_fma(v.f32_splat(a), odd_a, v.f32_mul(v.f32_splat(b), odd_b))
    y[2] = v.f32_fma(v.f32_splat(a * a), even_a, v.f32_mul(v.f32_splat(b * b), even_b))
    y[3] = v.f32_fma(v.f32_splat(a * a * a), odd_a, v.f32_fma(v.f32_splat(b * b * b), odd_b, m[5 * step]))


cdef inline void _transform_patch(const Winograd* p, char** operands, Py_ssize_t top, Py_ssize_t left, char* patch,
                                  const bint is_inside) noexcept nogil:
    cdef Py_ssize_t channels = p.window.channels, height = p.window.y.size, width = p.window.x.size, channel = 0
    cdef Py_ssize_t position_bytes = ceil_divide(channels, v.LANES) * v.VECTOR_BYTES
    cdef const float* corner = <const float*>operands[INPUT] + (top * width + left) * channels
    cdef v.f32[PATCH_SIDE] line
    cdef v.f32[POSITIONS] half
    cdef float a = p.a, b = p.b
    cdef int row, column
    while channel < channels:
        for row in range(PATCH_SIDE):
            for column in range(PATCH_SIDE):
                if is_inside or (<size_t>(top + row) < <size_t>height and <size_t>(left + column) < <size_t>width):
                    line[column] = v.f32_held(v.f32_load(corner + (row * width + column) * channels + channel))
                else:
                    line[column] = v.f32_splat(0)
            _transform_inputs(line, 1, <char*>&half[row * PATCH_SIDE], v.VECTOR_BYTES, a, b)
        for column in range(PATCH_SIDE):
            _transform_inputs(&half[column], PATCH_SIDE, patch + column * position_bytes + channel * sizeof(float),
                              PATCH_SIDE * position_bytes, a, b)
        channel += v.LANES


cdef void _start_tile(const Winograd* p, char** operands, Py_ssize_t y, Py_ssize_t x, char* patch) noexcept nogil:
    cdef Py_ssize_t top = origin(&p.window.y, y), left = origin(&p.window.x, x)
    if 0 <= top <= p.window.y.size - PATCH_SIDE and 0 <= left <= p.window.x.size - PATCH_SIDE:
        _transform_patch(p, operands, top, left, patch, True)
    else:
        _transform_patch(p, operands, top, left, patch, False)


cdef inline void _store_tile(const Winograd* p, char** operands, const v.f32* products, Py_ssize_t at, Py_ssize_t rows,
                             Py_ssize_t columns, Py_ssize_t channel, Py_ssize_t lanes) noexcept nogil:
    cdef v.f32 bias = v.f32_load(<const float*>operands[BIAS] + channel)
    cdef FloatOutput floats = p.output
    cdef const float* slopes = <const float*>operands[SLOPES] + channel
    cdef const float* residual = <const float*>operands[RESIDUAL] if p.output.has_residual else NULL
    cdef float* output = <float*>operands[OUTPUT]
    cdef Py_ssize_t pixel_step = p.out_channels, row_step = p.window.x.outputs * pixel_step
    cdef v.f32[PATCH_SIDE * TILE_SIDE] half
    cdef v.f32[TILE_SIDE] line
    cdef float a = p.a, b = p.b
    cdef int row, column
    for column in range(PATCH_SIDE):
        _transform_products(products + column, PATCH_SIDE, &half[column * TILE_SIDE], a, b)
    for row in range(TILE_SIDE):
        if row < rows:
            _transform_products(&half[row], TILE_SIDE, line, a, b)
            for column in range(TILE_SIDE):
                line[column] = v.f32_add(line[column], bias)
                if residual and column < columns:
                    line[column] = v.f32_add(line[column], v.f32_load(residual + at + column * pixel_step))
            activate(line, &floats, slopes, TILE_SIDE, 1)
            for column in range(TILE_SIDE):
                if column < columns:
                    store_floats(output + at + column * pixel_step, line[column], lanes)
            at += row_step


cdef void _finish_tile(const Winograd* p, char** operands, const v.f32* tile, Py_ssize_t y, Py_ssize_t x,
                       Py_ssize_t channel, int vectors) noexcept nogil:
    cdef Py_ssize_t rows = p.window.y.outputs - y, columns = p.window.x.outputs - x, at, lanes
    cdef v.f32[POSITIONS] products
    cdef int vector, position
    for vector in range(vectors):
        for position in range(POSITIONS):
            products[position] = tile[position * vectors + vector]
        at, lanes = (y * p.window.x.outputs + x) * p.out_channels + channel, p.out_channels - channel
        if rows >= TILE_SIDE and columns >= TILE_SIDE and lanes >= v.LANES:
            _store_tile(p, operands, products, at, TILE_SIDE, TILE_SIDE, channel, v.LANES)
        else:
            _store_tile(p, operands, products, at, rows, columns, channel, lanes)
        channel += v.LANES


cdef inline void _multiply_positions(const Winograd* p, char** operands, Product* product, Py_ssize_t channel,
                                     int vectors) noexcept nogil:
    cdef Py_ssize_t depth = p.window.channels, offset
    cdef const float* weights = (<const float*>operands[PACKED] + channel // p.panel_width * depth * p.panel_width
                                 + channel % p.panel_width)
    cdef int position
    _set_runs(product, Runs(&offset, 1, depth * sizeof(float), p.panel_width * sizeof(float)))
    product.to.end_channel = vectors * v.LANES
    for position in range(POSITIONS):
        offset = position * ceil_divide(depth, v.LANES) * v.VECTOR_BYTES
        product.panel = <const char*>(weights + position * depth * p.out_channels)
        product.following = product.panel + depth * p.out_channels * sizeof(float)
        product.to.output = operands[TILES] + position * vectors * v.VECTOR_BYTES
        if p.is_in_pairs:
            _multiply_pairs(<v.f32*>NULL, product)
        else:
            _multiply(<v.f32*>NULL, product, vectors)


cdef Outcome _convolve_tiles(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const Winograd* p = <const Winograd*>params
    cdef const char* corners[BLOCK_PIXELS + MAX_TILE_PIXELS]
    cdef Py_ssize_t across = ceil_divide(p.window.x.outputs, TILE_SIDE), channel, i
    cdef Py_ssize_t[BLOCK_PIXELS] ys, xs
    cdef Product product
    cdef int vectors
    product.corners, product.biases, product.to.residual, product.to.channel = corners, operands[ZEROS], NULL, 0
    product.to.step, product.to.floats = p.tile_bytes, FloatOutput(-INFINITY, INFINITY, False, STRAIGHT)
    while first < last:
        product.to.pixels = min(last - first, p.block_tiles, <Py_ssize_t>BLOCK_PIXELS)
        for i in range(product.to.pixels + MAX_TILE_PIXELS // 2):
            corners[i] = operands[PATCHES] + min(i, product.to.pixels - 1) * p.patch_bytes
        for i in range(product.to.pixels):
            ys[i], xs[i] = (first + i) // across * TILE_SIDE, (first + i) % across * TILE_SIDE
            _start_tile(p, operands, ys[i], xs[i], <char*>corners[i])
        channel = 0
        while channel < p.out_channels:
            vectors = panel_vectors(p.out_channels - channel)
            _multiply_positions(p, operands, &product, channel, vectors)
            for i in range(product.to.pixels):
                _finish_tile(p, operands, <const v.f32*>(operands[TILES] + i * p.tile_bytes), ys[i], xs[i], channel,
                             vectors)
            channel += PANEL_CHANNELS
        first += product.to.pixels
    return DONE


def winograd(**fields):
    """A unit is a tile."""
    cdef Winograd params = fields
    return bind(_convolve_tiles, &params, sizeof(params))

"""Non-maximum suppression. A unit is one list of scores; all share the same boxes.

Candidates wait in a heap, best first, so only as many are ordered as it takes to fill the output.
"""

from libc.math cimport expf
from libc.stdint cimport int32_t

from runtime.kernel cimport DONE, Outcome, bind


cdef enum:  # operands
    BOXES    # two opposite corners each: y, x, y, x
    SCORES
    LIMITS   # a Limits
    CHOSEN   # int32[capacity], and zero past the count
    RATINGS  # float[capacity]: the scores of the chosen, and `filler` past the count
    COUNT    # an int32
    SCRATCH  # a Candidate for each box


cdef struct Suppression:
    Py_ssize_t boxes
    Py_ssize_t capacity
    float filler
    # The detection operator keeps a score, and an overlap, that equal their limits, and takes corners as they come.
    bint is_detection


cdef struct Limits:
    float overlap
    float score
    float sigma  # if it is positive, an overlap lowers a score as well


cdef struct Box:
    float top
    float left
    float bottom
    float right


cdef struct Candidate:
    float score
    int32_t index
    int32_t compared  # with so many of the chosen


cdef inline Box _upright(Box box) noexcept nogil:
    return Box(min(box.top, box.bottom), min(box.left, box.right), max(box.top, box.bottom), max(box.left, box.right))


cdef inline float _overlap(Box a, Box b) noexcept nogil:
    """The intersection over the union."""
    cdef float a_area = (a.bottom - a.top) * (a.right - a.left), b_area = (b.bottom - b.top) * (b.right - b.left)
    cdef float height = min(a.bottom, b.bottom) - max(a.top, b.top), width = min(a.right, b.right) - max(a.left, b.left)
    if a_area <= 0 or b_area <= 0 or height <= 0 or width <= 0:
        return 0
    return height * width / (a_area + b_area - height * width)


cdef inline bint _precedes(Candidate a, Candidate b) noexcept nogil:
    return (a.score > b.score) | ((a.score == b.score) & (a.index < b.index))


cdef inline void _sift(Candidate* heap, Py_ssize_t size, Py_ssize_t at, Candidate entry) noexcept nogil:
    cdef Py_ssize_t child = 2 * at + 1
    while child < size:
        if child + 1 < size:
            child += _precedes(heap[child + 1], heap[child])
        if not _precedes(heap[child], entry):
            break
        heap[at], at, child = heap[child], child, 2 * child + 1
    heap[at] = entry


cdef inline bint _survives(Suppression p, Limits limits, const Box* boxes, const int32_t* chosen, int32_t count,
                           Candidate* candidate) noexcept nogil:
    cdef float overlap
    cdef int32_t i
    for i in range(count - 1, candidate.compared - 1, -1):
        if p.is_detection:
            if _overlap(boxes[candidate.index], boxes[chosen[i]]) > limits.overlap:
                return False
            continue
        overlap = _overlap(_upright(boxes[candidate.index]), _upright(boxes[chosen[i]]))
        if limits.sigma > 0:
            candidate.score *= expf(<float>(-0.5 / limits.sigma) * overlap * overlap)
        if overlap >= limits.overlap or not candidate.score > limits.score:
            return False
    candidate.compared = count
    return True


cdef inline int32_t _choose(Suppression p, char** operands, const float* scores, int32_t* chosen,
                            float* ratings) noexcept nogil:
    cdef Limits limits = (<const Limits*>operands[LIMITS])[0]
    cdef Candidate* heap = <Candidate*>operands[SCRATCH]
    cdef Candidate best
    cdef Py_ssize_t size = 0, i
    cdef int32_t count = 0
    for i in range(p.boxes):
        heap[size] = Candidate(scores[i], i, 0)
        size += scores[i] >= limits.score if p.is_detection else scores[i] > limits.score
    for i in range(size // 2 - 1, -1, -1):
        _sift(heap, size, i, heap[i])
    while size and count < p.capacity:
        best = heap[0]
        if _survives(p, limits, <const Box*>operands[BOXES], chosen, count, &best):
            if best.score != heap[0].score:  # lowered, so another may now be better
                _sift(heap, size, 0, best)
                continue
            chosen[count], ratings[count] = best.index, best.score
            count += 1
        size -= 1
        _sift(heap, size, 0, heap[size])
    for i in range(count, p.capacity):
        chosen[i], ratings[i] = 0, p.filler
    return count


cdef Outcome _suppress(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef Suppression p = (<const Suppression*>params)[0]
    cdef Py_ssize_t unit
    for unit in range(first, last):
        (<int32_t*>operands[COUNT])[unit] = _choose(
            p, operands, <const float*>operands[SCORES] + unit * p.boxes,
            <int32_t*>operands[CHOSEN] + unit * p.capacity, <float*>operands[RATINGS] + unit * p.capacity)
    return DONE


def suppress(**fields):
    cdef Suppression params = fields
    return bind(_suppress, &params, sizeof(params))

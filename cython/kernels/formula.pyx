"""Evaluates an elementwise formula in one pass. A unit is an output element.

The elements go through the formula a block at a time, so every intermediate stays in the
first-level cache. Each line calls one instruction (instruction.pxd) on whole blocks.
"""

from cpython.bytes cimport PyBytes_AS_STRING
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t

from kernels.instruction cimport GROUP, MAX_BLOCK, Instruction, Parameter, Stream
from kernels.lanes cimport store_bytes
from kernels.loops cimport Cursor, Loops, next_run, read_loops, seek
from kernels.runs cimport every_other, repeated
from runtime.kernel cimport DONE, MAX_OPERANDS, Outcome, bind
cimport simd.vector as v


cdef enum:
    POOL_BYTES = 48 * 1024
    POOL_VECTORS = POOL_BYTES // v.VECTOR_BYTES + 4
    MAX_SLOTS = 256
    WIDEST_ELEMENT = 8


cdef enum Role:
    REGISTER  # a block in the pool
    LITERAL   # one value, kept in the slot
    SCALAR    # one value, read from an operand
    TABLE     # an operand, from its start
    WHOLE     # an operand that lies as the output does
    STRIDED   # any other operand; it is gathered in the pool
    PERIODIC  # the same, where every block gathers the same values


cdef struct Slot:
    Role role
    int32_t size     # of an element
    int32_t place    # in the pool
    int32_t operand
    int32_t loops
    uint64_t value   # a literal's bits, or the offset in the operand


cdef struct Line:
    Instruction instruction
    uint8_t output
    uint8_t inputs[3]
    Parameter parameters[3]


# The slots, the lines and the loops follow. Slot 0 is the output, and the last line writes it.
cdef struct Formula:
    Py_ssize_t block
    Py_ssize_t slot_count
    Py_ssize_t moving_count  # the slots that change from block to block come first
    Py_ssize_t line_count


ctypedef fused element_t:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef inline void _fill(char* target, v.u8 pattern, Py_ssize_t size) noexcept nogil:
    cdef char* end = target + size
    while target < end:
        v.u8_store(target, pattern)
        target += v.VECTOR_BYTES


cdef inline void _pick(element_t* target, const char* source, Py_ssize_t step, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        target[i] = (<const element_t*>(source + i * step))[0]


cdef inline void _gather_run(char* target, const char* source, Py_ssize_t step, Py_ssize_t size,
                             Py_ssize_t count) noexcept nogil:
    """May write up to a vector more."""
    cdef Py_ssize_t at = 0
    if step == size:
        while at < count * size:
            v.u8_store(target + at, v.u8_load(source + at))
            at += v.VECTOR_BYTES
    elif step == 0:
        _fill(target, repeated(source, size), count * size)
    elif size == 4 and step == 8:
        while at < count * size:
            v.f32_store(target + at, every_other(source + 2 * at))
            at += v.VECTOR_BYTES
    elif size == 4:
        _pick(<uint32_t*>target, source, step, count)
    elif size == 1:
        _pick(<uint8_t*>target, source, step, count)
    elif size == 2:
        _pick(<uint16_t*>target, source, step, count)
    else:
        _pick(<uint64_t*>target, source, step, count)


cdef Stream _gather(const Loops* loops, char* source, Py_ssize_t size, char* target, Py_ssize_t first,
                    Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t step = loops.steps[0][0], done = 0, run
    cdef Cursor cursor
    seek(&cursor, loops, first)
    if count <= loops.sizes[0] - cursor.index[0]:
        if step == size:
            return Stream(source + cursor.offsets[0], GROUP * size)
        if step == 0:
            _fill(target, repeated(source + cursor.offsets[0], size), GROUP * size)
            return Stream(target, 0)
    while done < count:
        run = min(count - done, loops.sizes[0] - cursor.index[0])
        _gather_run(target + done * size, source + cursor.offsets[0], step, size, run)
        done += run
        next_run(&cursor, loops)
    return Stream(target, GROUP * size)


cdef inline Stream _stream(const Slot* slot, const Loops* loops, char** operands, char* pool, Py_ssize_t first,
                           Py_ssize_t count) noexcept nogil:
    cdef char* home = pool + slot.place
    if slot.role == REGISTER:
        return Stream(home, GROUP * slot.size)
    cdef char* source = <char*>&slot.value if slot.role == LITERAL else operands[slot.operand] + slot.value
    if slot.role == WHOLE:
        return Stream(source + first * slot.size, GROUP * slot.size)
    if slot.role == TABLE:
        return Stream(source, 0)
    if slot.role == LITERAL or slot.role == SCALAR:
        _fill(home, repeated(source, slot.size), GROUP * slot.size)
        return Stream(home, 0)
    return _gather(&loops[slot.loops], source, slot.size, home, first, count)


cdef Outcome _evaluate(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const Formula* formula = <const Formula*>params
    cdef const Slot* slots = <const Slot*>(formula + 1)
    cdef const Line* lines = <const Line*>(slots + formula.slot_count)
    cdef const Loops* loops = <const Loops*>(lines + formula.line_count)
    cdef const Line* line
    cdef v.u8[POOL_VECTORS] aligned
    cdef char* pool = <char*>aligned
    cdef char* output
    cdef Stream[MAX_SLOTS] streams
    cdef Py_ssize_t count = min(last - first, formula.block), size = slots[0].size, i
    cdef Outcome outcome
    for i in range(formula.moving_count, formula.slot_count):
        streams[i] = _stream(&slots[i], loops, operands, pool, first, count)
    while first < last:
        count, output = min(last - first, formula.block), operands[slots[0].operand] + first * size
        streams[0].data = pool + slots[0].place if count % GROUP else output
        for i in range(1, formula.moving_count):
            streams[i] = _stream(&slots[i], loops, operands, pool, first, count)
        for i in range(formula.line_count):
            line = &lines[i]
            outcome = line.instruction(streams[line.output].data, &streams[line.inputs[0]], &streams[line.inputs[1]],
                                       &streams[line.inputs[2]], count, line.parameters)
            if outcome != DONE:
                return outcome
        if count % GROUP:
            i = 0
            while i < count * size:
                store_bytes(output + i, v.u8_load(streams[0].data + i), count * size - i)
                i += v.VECTOR_BYTES
        first += count
    return DONE


cdef Py_ssize_t _pool_bytes(Role role, Py_ssize_t size, Py_ssize_t block) noexcept:
    cdef Py_ssize_t count = GROUP if role == LITERAL or role == SCALAR else block + GROUP
    if role == TABLE or role == WHOLE:
        return 0
    return (count * size + (64 if role >= STRIDED else 0) + 63) & -64


def assemble(list slots, list lines, Py_ssize_t block):
    """Each slot is (role, element size, operand, value, loops), with the output first.

    Each line is (instruction, output slot, input slots, parameters). `block` is halved until the pool holds it.
    """
    cdef list order = [0], loop_rows = [row[4] for row in slots if row[4]]
    cdef Py_ssize_t i, j, place = 0, loop_count = 0
    cdef uint8_t[MAX_SLOTS] renamed
    if not (0 < len(slots) <= MAX_SLOTS and lines and 0 < block <= MAX_BLOCK):
        raise ValueError("the formula is too large")
    while sum([_pool_bytes(row[0], row[1], block) for row in slots]) > POOL_BYTES:
        if block == 1:
            raise ValueError("the formula has too many intermediates")
        block //= 2
    cdef list roles = [STRIDED if row[0] == PERIODIC and block % row[4][0][0] else row[0] for row in slots]
    order += [i for i in range(1, len(slots)) if roles[i] == WHOLE or roles[i] == STRIDED]
    cdef Formula head = Formula(block, len(slots), len(order), len(lines))
    order += [i for i in range(1, len(slots)) if roles[i] != WHOLE and roles[i] != STRIDED]

    cdef bytes content = bytes(
        sizeof(Formula) + len(slots) * sizeof(Slot) + len(lines) * sizeof(Line) + len(loop_rows) * sizeof(Loops))
    cdef Formula* formula = <Formula*>PyBytes_AS_STRING(content)
    cdef Slot* slot = <Slot*>(formula + 1)
    cdef Line* line = <Line*>(slot + len(slots))
    cdef Loops* loops = <Loops*>(line + len(lines))
    formula[0] = head
    for j, i in enumerate(order):
        _, slot.size, slot.operand, slot.value, rows = slots[i]
        if slot.size > WIDEST_ELEMENT or not 0 <= slot.operand < MAX_OPERANDS:
            raise ValueError("a formula cannot read this operand")
        renamed[i], slot.role, slot.place, slot.loops = j, roles[i], place, loop_count
        place += _pool_bytes(slots[i][0], slot.size, block)
        if rows:
            read_loops(&loops[loop_count], rows)
            loop_count += 1
        slot += 1
    for address, output, inputs, parameters in lines:
        line.instruction, line.output = <Instruction><uintptr_t>address, renamed[<uint8_t>output]
        for i, j in enumerate(inputs[:3]):
            line.inputs[i] = renamed[<uint8_t>j]
        for i, parameter in enumerate(parameters[:3]):
            if isinstance(parameter, float):
                line.parameters[i].real = parameter
            else:
                line.parameters[i].integer = parameter
        line += 1
    return bind(_evaluate, formula, len(content))

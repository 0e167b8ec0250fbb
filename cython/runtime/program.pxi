# An operand lies at an offset in a region. Region 0 starts at address zero, and so reaches the constants.
cdef struct Operand:
    Py_ssize_t region
    Py_ssize_t offset
    Py_ssize_t stride  # added for each repeat


cdef struct Step:
    Kernel kernel
    const void* params
    const Operand* operands
    Py_ssize_t operand_count
    Py_ssize_t first
    Py_ssize_t last
    Py_ssize_t repeats


cdef Outcome _pause(const void* _params, char** _operands, Py_ssize_t _first, Py_ssize_t _last) noexcept nogil:
    return NEEDS_PYTHON


PAUSE = bind(_pause, NULL, 0)


@cython.final
cdef class Program:
    """A flat list of kernel calls. It is immutable, and holds nothing of any one interpreter."""

    cdef Step* steps
    cdef Operand* operands
    cdef readonly Py_ssize_t step_count
    cdef readonly Py_ssize_t region_count
    cdef list owners  # of the parameters and the constants

    def __cinit__(self, list steps, list constants):
        """Each step is (kernel, [(region, offset, stride), ...], first, last, repeats)."""
        cdef Py_ssize_t operand_total = sum([len(row[1]) for row in steps])
        cdef bytes kernel
        cdef Step* step
        cdef Operand* operand
        self.steps = <Step*>calloc(len(steps) + 1, sizeof(Step))
        self.operands = operand = <Operand*>calloc(operand_total + 1, sizeof(Operand))
        if not self.steps or not self.operands:
            raise MemoryError
        self.owners, self.region_count = list(constants), 1
        for row in steps:
            step = &self.steps[self.step_count]
            kernel, operands, step.first, step.last, step.repeats = row
            if len(operands) > MAX_OPERANDS:
                raise ValueError(f"a kernel takes at most {MAX_OPERANDS} operands")
            memcpy(&step.kernel, PyBytes_AS_STRING(kernel), sizeof(Kernel))
            step.params = PyBytes_AS_STRING(kernel) + sizeof(Kernel)
            step.operands, step.operand_count = operand, len(operands)
            for region, offset, stride in operands:
                # An address may be too large for a signed integer; the sum wraps.
                operand[0] = Operand(region, <uintptr_t>offset if offset > 0 else <Py_ssize_t>offset, stride)
                self.region_count = max(self.region_count, operand.region + 1)
                operand += 1
            self.owners.append(kernel)
            self.step_count += 1

    def __dealloc__(self):
        free(self.steps)
        free(self.operands)

    cdef Outcome _run(self, const uintptr_t* regions, Py_ssize_t* position, Py_ssize_t end) noexcept nogil:
        """Runs steps [position, end). If one is not DONE, `position` is left on it."""
        cdef char* operands[MAX_OPERANDS]
        cdef const Step* step
        cdef const Operand* operand
        cdef Py_ssize_t at = position[0], repeat, i
        cdef Outcome outcome = DONE
        cdef uint64_t mode = platform.float_mode()
        platform.set_float_mode(mode | platform.FLUSH_DENORMALS)  # as LiteRT does; they are very slow
        while at < end and outcome == DONE:
            step, repeat = &self.steps[at], 0
            while repeat < step.repeats and outcome == DONE:
                for i in range(step.operand_count):
                    operand = &step.operands[i]
                    operands[i] = <char*>(regions[operand.region] + operand.offset + repeat * operand.stride)
                outcome = step.kernel(step.params, operands, step.first, step.last)
                repeat += 1
            at += outcome == DONE
        platform.set_float_mode(mode)
        position[0] = at
        return outcome

    def run_on_constants(self):
        """Runs a program whose every operand is in region 0. Returns its outcome, which is zero if it finished."""
        cdef uintptr_t origin = 0
        cdef Py_ssize_t position = 0
        cdef Outcome outcome
        if self.region_count > 1:
            raise ValueError("this program needs an interpreter's memory")
        with nogil:
            outcome = self._run(&origin, &position, self.step_count)
        return <int>outcome

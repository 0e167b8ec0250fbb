@cython.final
cdef class Program:
    """A flat list of kernel calls. It is immutable, and holds nothing of any one interpreter."""

    cdef Step* steps
    cdef Operand* operands
    cdef readonly Py_ssize_t step_count
    cdef readonly Py_ssize_t region_count
    cdef bint is_parallel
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
            self.is_parallel |= kernel is IN_PARALLEL
            self.owners.append(kernel)
            self.step_count += 1

    def __dealloc__(self):
        free(self.steps)
        free(self.operands)

    def run_on_constants(self):
        """Runs a program whose every operand is in region 0. Returns its outcome, which is zero if it finished."""
        cdef uintptr_t origin = 0
        cdef Run run = Run(self.steps, &origin, NULL, 0, NULL, 0, 0)
        cdef Py_ssize_t position = 0
        cdef Outcome outcome
        if self.region_count > 1:
            raise ValueError("this program needs an interpreter's memory")
        with nogil:
            outcome = run_steps(&run, &position, self.step_count)
        return <int>outcome

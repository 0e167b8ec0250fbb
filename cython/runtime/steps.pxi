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


cdef Outcome _steer(const void* params, char** _operands, Py_ssize_t _first, Py_ssize_t _last) noexcept nogil:
    return (<const Outcome*>params)[0]


cdef Outcome _jump_unless(const void* _params, char** operands, Py_ssize_t _first, Py_ssize_t _last) noexcept nogil:
    return DONE if operands[0][0] else JUMP


cdef bytes _steering(Outcome outcome):
    return bind(_steer, &outcome, sizeof(outcome))


# A jump goes `first` steps on. One that goes back, or to the next step, is a chance to look up.
PAUSE, GO_TO, GO_TO_UNLESS = _steering(NEEDS_PYTHON), _steering(JUMP), bind(_jump_unless, NULL, 0)
# `first` lanes follow, which may run at once. Each starts with a step of no repeats, whose `first` is its length.
IN_PARALLEL = _steering(FORK)

cdef double SECONDS_BETWEEN_LOOKS = 0.02


cdef struct Run:
    const Step* steps
    const uintptr_t* regions
    Team* team          # or null
    double next_look    # zero until the clock is first read
    double* seconds     # null, or a sum for each step
    double last_read
    int reads_spared


cdef inline bint is_time_to_look_up(Run* run) noexcept nogil:
    """While the turns of a loop are shorter than the clock's tick, only one in a few reads it."""
    if run.reads_spared:
        run.reads_spared -= 1
        return False
    cdef double now = platform.rough_seconds_now()
    run.last_read, run.reads_spared = now, 7 * (now == run.last_read)
    if run.next_look == 0:
        run.next_look = now + SECONDS_BETWEEN_LOOKS
    return now > run.next_look


cdef inline Outcome _call(const Step* step, const uintptr_t* regions) noexcept nogil:
    cdef char* operands[MAX_OPERANDS]
    cdef Py_ssize_t repeat = 1, i
    for i in range(step.operand_count):
        operands[i] = <char*>(regions[step.operands[i].region] + step.operands[i].offset)
    cdef Outcome outcome = step.kernel(step.params, operands, step.first, step.last) if step.repeats else DONE
    while repeat < step.repeats and outcome == DONE:
        for i in range(step.operand_count):
            operands[i] += step.operands[i].stride
        outcome = step.kernel(step.params, operands, step.first, step.last)
        repeat += 1
    return outcome


cdef Outcome run_steps(Run* run, Py_ssize_t* position, Py_ssize_t end) noexcept nogil:
    """Runs steps [position, end). It leaves `position` on a step that fails or needs Python, or on the next to run."""
    cdef Py_ssize_t at = position[0], step
    cdef Outcome outcome = DONE
    cdef double began = 0
    cdef uint64_t mode = platform.float_mode()
    platform.set_float_mode(mode | platform.FLUSH_DENORMALS)  # as LiteRT does; they are very slow
    while at < end and outcome == DONE:
        step = at
        if run.seconds:
            began = platform.seconds_now()
        outcome = _call(&run.steps[at], run.regions)
        if outcome == DONE or (outcome == FORK and not run.team):
            at, outcome = at + 1, DONE
        elif outcome == JUMP:
            at += run.steps[at].first
            outcome = TIME_TO_LOOK_UP if at <= step + 1 and is_time_to_look_up(run) else DONE
        elif outcome == FORK:
            outcome = run_lanes(run, &at)
        if run.seconds:
            run.seconds[step] += platform.seconds_now() - began
    platform.set_float_mode(mode)
    position[0] = at
    return outcome


def failure(str label, int outcome):
    """The error for a kernel that stopped on its data."""
    return OutOfRangeError(
        f"{label}: {'an index is out of range' if outcome == INDEX_OUT_OF_RANGE else 'an integer is divided by zero'}")

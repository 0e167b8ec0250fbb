@cython.final
cdef class Context:
    """What the executors of one interpreter share: its lock, its threads and the deadline of the call under way."""

    cdef readonly Lock lock
    cdef readonly int threads
    cdef readonly double timeout  # in seconds; zero is none
    cdef double deadline
    cdef public bint keeps_deadline  # while several calls count as one
    cdef Team* team
    cdef int generation

    def __cinit__(self, int threads=1, double timeout=0):
        self.lock, self.threads, self.timeout = Lock(), max(1, min(threads, <int>TEAM_MAX_SIZE)), timeout

    def __dealloc__(self):
        if self.team and self.generation == process_generation:
            dismiss_team(self.team)

    cdef inline Team* team_for(self, Program program) except? NULL:
        """The threads start when they are first needed, and again in a forked child."""
        if not program.is_parallel:
            return NULL
        if not self.team or self.generation != process_generation:
            self.team, self.generation = assemble_team(self.threads), process_generation
        return self.team

    cpdef start_call(self):
        if self.timeout and not self.keeps_deadline:
            self.deadline = platform.seconds_now() + self.timeout

    cpdef look_up(self):
        """Raises if a signal handler does, or if the call is out of time."""
        self.lock.is_sealed += 1
        try:
            PyErr_CheckSignals()
        finally:
            self.lock.is_sealed -= 1
        if self.timeout and platform.seconds_now() > self.deadline:
            raise DeadlineExceededError(f"the call was stopped at its timeout of {self.timeout:g} s")

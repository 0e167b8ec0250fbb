cdef int process_generation = 0  # how many forks lie between this process and the one that imported the module


def _count_fork():
    global process_generation
    process_generation += 1


os.register_at_fork(after_in_child=_count_fork)


@cython.final
cdef class Lock:
    """A re-entrant lock that costs a few instructions when nobody waits: the GIL guards its fields."""

    cdef PyThread_type_lock gate  # shut, except to hand the lock to one waiter
    cdef long owner
    cdef Py_ssize_t depth
    cdef Py_ssize_t waiters
    cdef int generation
    cdef int is_sealed  # a program has paused, so not even its own thread may enter

    def __dealloc__(self):
        if self.gate:
            PyThread_free_lock(self.gate)

    cdef inline int acquire(self) except -1:
        cdef long thread = PyThread_get_thread_ident()
        if self.generation != process_generation:
            self._forget_other_threads(thread)
        if self.depth and self.owner != thread:
            self._wait()
        elif self.is_sealed:
            raise FailedPreconditionError("an interpreter cannot be used from inside one of its own calls")
        else:
            self.depth += 1
        self.owner = thread
        return 0

    cdef void _forget_other_threads(self, long thread) noexcept:
        """They do not exist in a forked child."""
        self.generation, self.waiters, self.gate = process_generation, 0, NULL
        if self.owner != thread:
            self.depth = self.is_sealed = 0

    cdef int _wait(self) except -1:
        if not self.gate:
            self.gate = PyThread_allocate_lock()
            if not self.gate:
                raise MemoryError
            PyThread_acquire_lock(self.gate, WAIT_LOCK)
        self.waiters += 1
        with nogil:
            PyThread_acquire_lock(self.gate, WAIT_LOCK)
        self.waiters -= 1
        return 0

    cdef inline void release(self) noexcept:
        if self.depth == 1 and self.waiters and self.generation == process_generation:
            # Handed over still held, or a thread that calls in a loop would starve the others.
            self.owner = 0
            PyThread_release_lock(self.gate)
        else:
            self.depth -= 1

    def __enter__(self):
        self.acquire()

    def __exit__(self, _kind, _error, _traceback):
        self.release()

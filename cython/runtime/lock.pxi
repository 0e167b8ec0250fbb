@cython.final
cdef class Lock:
    """A re-entrant lock that costs a few instructions when nobody waits: the GIL guards its fields."""

    cdef PyThread_type_lock gate  # shut, except to hand the lock to one waiter
    cdef long owner
    cdef Py_ssize_t depth
    cdef Py_ssize_t waiters

    def __dealloc__(self):
        if self.gate:
            PyThread_free_lock(self.gate)

    cdef inline int acquire(self) except -1:
        cdef long thread = PyThread_get_thread_ident()
        if self.depth and self.owner != thread:
            self._wait()
        else:
            self.depth += 1
        self.owner = thread
        return 0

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
        if self.depth == 1 and self.waiters:
            # Handed over still held, or a thread that calls in a loop would starve the others.
            self.owner = 0
            PyThread_release_lock(self.gate)
        else:
            self.depth -= 1

    def __enter__(self):
        self.acquire()

    def __exit__(self, _kind, _error, _traceback):
        self.release()

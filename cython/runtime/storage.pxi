cdef enum:
    STORAGE_ALIGNMENT = 64  # a cache line, and the widest vector

ALIGNMENT = STORAGE_ALIGNMENT
MACHINE_BYTES = min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), sys.maxsize // 2)


@cython.final
cdef class Storage:
    """Zeroed, aligned bytes that a kernel may read a little past. They never move, and views keep them alive."""

    cdef void* block
    cdef char* data
    cdef readonly Py_ssize_t size
    cdef public object texts  # keeps alive the strings whose numbers are stored here
    cdef object __weakref__

    def __cinit__(self, size):
        if 0 <= size <= MACHINE_BYTES:
            self.size = size
            self.block = calloc(self.size + STORAGE_ALIGNMENT + OVERREAD_BYTES, 1)
        if not self.block:
            raise ResourceExhaustedError(f"cannot allocate {size:,} bytes")
        self.data = <char*>self.block + (-<uintptr_t>self.block & (STORAGE_ALIGNMENT - 1))
        platform.prefer_large_pages(self.data, self.size)

    def __dealloc__(self):
        free(self.block)

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        PyBuffer_FillInfo(buffer, self, self.data, self.size, False, flags)

    @property
    def address(self):
        return <uintptr_t>self.data

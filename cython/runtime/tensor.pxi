cdef enum:
    TENSOR_MAX_RANK = 8

MAX_RANK = TENSOR_MAX_RANK


cpdef enum AllocationType:
    READ_ONLY   # a model's constant
    ARENA       # an intermediate, whose place the planner chose
    PERSISTENT  # an input or an output: it lasts until its shape changes
    DYNAMIC     # a variable's value, or a result whose shape depends on data: its size follows its value


cdef struct TensorHeader:
    int type_number  # numpy's
    int rank
    cnp.npy_intp dims[TENSOR_MAX_RANK]
    Py_ssize_t nbytes
    char* data
    AllocationType allocation
    bint is_text  # it stores the numbers of texts.pxi


cdef object size_of(tensor_type):
    size = tensor_type.element.size
    for count in <tuple?>tensor_type.shape:
        if count < 0:
            raise InvalidArgumentError(f"{tensor_type} has a dimension that is not known")
        size *= count
    return size


@cython.final
cdef class Tensor:
    """Typed, shaped memory. Its buffer is a live view; `numpy()` is a copy."""

    cdef TensorHeader header
    cdef readonly object type  # a TensorType: element, shape and quantization. Immutable, so sharing it copies it.
    cdef readonly cnp.dtype dtype
    cdef readonly Storage storage

    def __cinit__(self, tensor_type, AllocationType allocation, Storage storage=None, Py_ssize_t offset=0):
        """Given a Tensor in place of a type, it is a copy of that."""
        if isinstance(tensor_type, Tensor):
            self._imitate(<Tensor>tensor_type)
        else:
            self._place(tensor_type, Storage(size_of(tensor_type)) if storage is None else storage, offset)
        self.header.allocation = allocation

    cdef int _imitate(self, Tensor source) except -1:
        self.header, self.type, self.dtype = source.header, source.type, source.dtype
        self.storage = Storage.__new__(Storage, source.header.nbytes)
        self.header.data = self.storage.data
        self._copy_from(source)
        return 0

    cdef int _place(self, tensor_type, Storage storage, Py_ssize_t offset) except -1:
        cdef TensorHeader header = self.header
        cdef cnp.dtype dtype = <cnp.dtype?>tensor_type.element.dtype
        cdef cnp.dtype stored = <cnp.dtype?>tensor_type.element.stored
        cdef tuple shape = tensor_type.shape
        cdef int axis
        if len(shape) > TENSOR_MAX_RANK:
            raise InvalidArgumentError(f"a tensor has at most {TENSOR_MAX_RANK} dimensions, not {len(shape)}")
        header.type_number, header.rank, header.nbytes = stored.num, len(shape), size_of(tensor_type)
        header.is_text = dtype.num == cnp.NPY_OBJECT
        for axis in range(header.rank):
            header.dims[axis] = shape[axis]
        if not (0 <= header.nbytes and 0 <= offset <= storage.size - header.nbytes):
            raise InvalidArgumentError(f"{tensor_type} at offset {offset} does not fit in {storage.size} bytes")
        header.data = storage.data + offset
        self.header, self.type, self.dtype, self.storage = header, tensor_type, dtype, storage
        return 0

    cdef inline bint _matches(self, object value) noexcept:
        """Whether `value` is an array of exactly this type and shape."""
        cdef int axis
        if not cnp.PyArray_Check(value) or cnp.PyArray_NDIM(<cnp.ndarray>value) != self.header.rank:
            return False
        for axis in range(self.header.rank):
            if cnp.PyArray_DIM(<cnp.ndarray>value, axis) != self.header.dims[axis]:
                return False
        if self.header.is_text and cnp.PyArray_TYPE(<cnp.ndarray>value) in (cnp.NPY_STRING, cnp.NPY_UNICODE):
            return True
        return cnp.PyArray_EquivTypes((<cnp.ndarray>value).descr, self.dtype)

    cdef inline int _write(self, cnp.ndarray value) except -1:
        if self.header.is_text:
            self.storage.texts = write_texts(<int64_t*>self.header.data, value)
            return 0
        if cnp.PyArray_IS_C_CONTIGUOUS(value):
            memmove(self.header.data, cnp.PyArray_DATA(value), self.header.nbytes)
            return 0
        return cnp.PyArray_CopyInto(self.view(), value)

    def _write_array(self, value):
        if not self._matches(value):
            raise InvalidArgumentError(f"{self.type} cannot hold this value")
        self._write(value)

    cpdef _copy_from(self, Tensor source):
        if source.header.nbytes != self.header.nbytes:
            raise InvalidArgumentError(f"{self.type} cannot hold {source.type}")
        memmove(self.header.data, source.header.data, self.header.nbytes)
        if self.header.is_text:
            self._hold_texts()

    cdef _hold_texts(self):
        self.storage.texts = texts_at(<int64_t*>self.header.data, self.header.nbytes // sizeof(int64_t))

    def _become(self, Tensor source not None):
        """Takes on another's type and values, in its own memory. That keeps its capacity, and doubles to grow."""
        if self.type != source.type:
            size = self.storage.size
            storage = self.storage if source.header.nbytes <= size else Storage(max(source.header.nbytes, 2 * size))
            self._place(source.type, storage, 0)
        self._copy_from(source)

    cpdef cnp.ndarray numpy(self):
        """A copy of the values. Strings are bytes objects."""
        if self.header.is_text:
            return strings_of(self.view())
        cdef cnp.ndarray copy = cnp.PyArray_SimpleNew(self.header.rank, self.header.dims, self.header.type_number)
        memcpy(cnp.PyArray_DATA(copy), self.header.data, self.header.nbytes)
        return copy

    cpdef cnp.ndarray view(self):
        """The values in place. The array stays valid memory whatever becomes of this tensor."""
        cdef cnp.ndarray array = cnp.PyArray_SimpleNewFromData(
            self.header.rank, self.header.dims, self.header.type_number, self.header.data)
        cnp.set_array_base(array, self.storage)
        if self.header.allocation == READ_ONLY:
            cnp.PyArray_CLEARFLAGS(array, cnp.NPY_ARRAY_WRITEABLE)
        return array

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        PyObject_GetBuffer(self._numbers(), buffer, flags)

    cdef cnp.ndarray _numbers(self):
        if self.header.is_text:
            raise BufferError("strings have no buffer: call numpy()")
        return self.view()

    def __dlpack__(self, **options):
        return self._numbers().__dlpack__(**options)

    def __dlpack_device__(self):
        return self._numbers().__dlpack_device__()

    def __array__(self, dtype=None, copy=None):
        array = self.numpy() if copy or self.header.is_text else self.view()
        return array if dtype is None else array.astype(dtype, copy=False)

    def bitcast(self, dtype):
        """A copy of the same bytes as another type. A wider one uses up the last axis, and a narrower one adds one."""
        cdef Tensor result = Tensor(self.type.bitcast(ElementType.of(dtype)), DYNAMIC)
        result._copy_from(self)
        return result

    def __reduce__(self):
        return _unpickled_tensor, (self.type, self.numpy())

    def __str__(self):
        from tflite_py.printing import format_tensor
        return format_tensor(self.numpy(), self.type.element)

    @property
    def shape(self):
        return self.type.shape

    @property
    def quantization(self):
        return self.type.quantization

    @property
    def nbytes(self):
        return self.header.nbytes

    @property
    def allocation_type(self):
        return self.header.allocation

    def __repr__(self):
        return f"<Tensor {self.type}, {self.allocation_type.name}>"


def tensor_of(cnp.ndarray array not None, quantization=None):
    """A dynamic tensor with a copy of an array."""
    element = ElementType.of(array.dtype)
    cdef Tensor tensor = Tensor(TensorType(element, (<object>array).shape, quantization), DYNAMIC)
    tensor._write(array.astype(element.dtype, copy=False))
    return tensor


def _unpickled_tensor(tensor_type, array):
    cdef Tensor tensor = Tensor(tensor_type, DYNAMIC)
    tensor._write_array(array)
    return tensor

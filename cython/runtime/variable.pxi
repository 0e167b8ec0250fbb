@cython.final
cdef class ResourceVariable:
    """State that outlives a call. It is uninitialised until assigned, and then owns a dynamic tensor."""

    cdef readonly str name
    cdef Tensor value
    cdef Lock lock          # its interpreter's
    cdef object declared    # the TensorType that the model reads, if any

    def __cinit__(self, str name not None="", declared=None, Lock lock=None):
        self.name, self.declared, self.lock = name, declared, Lock() if lock is None else lock

    def assign(self, value):
        """Copies a Tensor or an array. One that the model cannot take is refused, and nothing changes."""
        checked = self._check(value)
        with self.lock:
            self._store(checked)

    def _check(self, value):
        """The tensor that `assign` would store."""
        tensor_type, array = assignable(self.name, self.declared, value)
        return tensor_of(array, tensor_type.quantization)

    cpdef _store(self, Tensor source):
        """Assignment with no questions asked, by the lock's holder. None makes the variable uninitialised."""
        if source is None:
            self.value = None
        elif self.value is None:
            self.value = Tensor.__new__(Tensor, source, DYNAMIC)
        elif source is not self.value:
            self._retype(source.type)._copy_from(source)

    cpdef Tensor _copy(self, AllocationType allocation):
        return None if self.value is None else Tensor.__new__(Tensor, self.value, allocation)

    cdef Tensor _retype(self, tensor_type):
        if self.value.type is not tensor_type and self.value.type != tensor_type:
            same_size = tensor_type.nbytes == self.value.header.nbytes
            self.value._place(tensor_type, self.value.storage if same_size else Storage(tensor_type.nbytes), 0)
        return self.value

    cdef inline object _type(self):
        return None if self.value is None else self.value.type

    @property
    def is_initialized(self):
        return self.value is not None

    @property
    def tensor(self):
        if self.value is None:
            raise FailedPreconditionError(f"variable {self.name!r} is read before it has been assigned")
        return self.value

    def numpy(self):
        """A copy of the value."""
        with self.lock:
            return self.tensor.numpy()

    @property
    def shape(self):
        return self.tensor.shape

    @property
    def dtype(self):
        return self.tensor.dtype

    @property
    def quantization(self):
        return self.tensor.quantization

    def __reduce__(self):
        with self.lock:
            return _unpickled_variable, (self.name, self.declared, self._copy(DYNAMIC))

    def __repr__(self):
        return f"<ResourceVariable {self.name!r}: {self._type() or 'uninitialised'}>"


cdef tuple assignable(str name, declared, value):
    if isinstance(value, Tensor):
        tensor_type, array = value.type, value.numpy()
    else:
        array = as_array(value, declared and declared.element)
        tensor_type = TensorType.of(array)
        array = array.astype(tensor_type.element.dtype, copy=False)
    if declared is None:
        return tensor_type, array
    if not declared.admits(tensor_type):
        raise InvalidArgumentError(f"variable {name!r} holds {declared}, and cannot take {tensor_type}")
    return tensor_type._replace(quantization=declared.quantization), array


def types_of(list variables):
    """Each variable's type, or None where it is uninitialised."""
    return tuple([(<ResourceVariable?>variable)._type() for variable in variables])


def _unpickled_variable(name, declared, value):
    cdef ResourceVariable variable = ResourceVariable(name, declared)
    variable._store(value)
    return variable


# What is done to all of an interpreter's variables at once, by the lock's holder.

def new_variables(tuple names, tuple types, Lock lock):
    return [ResourceVariable.__new__(ResourceVariable, name, declared, lock) for name, declared in zip(names, types)]


def holding(list tensors):
    """Variables whose values are these very tensors."""
    cdef list variables = [ResourceVariable() for _ in tensors]
    swap_values(variables, list(tensors))
    return variables


def copy_values(list variables):
    return [(<ResourceVariable?>variable)._copy(READ_ONLY) for variable in variables]


def store_values(list variables, tensors):
    if len(variables) != len(tensors):
        raise InvalidArgumentError(f"{len(tensors)} values cannot be stored in {len(variables)} variables")
    for variable, tensor in zip(variables, tensors):
        (<ResourceVariable?>variable)._store(tensor)


def assign_values(list variables, list sources):
    store_values(variables, [(<ResourceVariable?>source).value for source in sources])


def swap_values(list variables, list tensors):
    """Exchanges each variable's tensor with the list's."""
    cdef ResourceVariable variable
    cdef Py_ssize_t i
    for i in range(min(len(variables), len(tensors))):
        variable = <ResourceVariable?>variables[i]
        variable.value, tensors[i] = tensors[i], variable.value

cdef Context UNSHARED = Context()  # until an executor is given its own


cpdef as_in_litert(cnp.ndarray array):
    """A number with no axes is a numpy scalar there."""
    return array if cnp.PyArray_NDIM(array) or cnp.PyArray_TYPE(array) == cnp.NPY_OBJECT else array[()]


cdef bint suits(tuple values, list inputs) noexcept:
    cdef Py_ssize_t i
    if len(values) != len(inputs):
        return False
    for i in range(len(values)):
        if not (<Tensor>inputs[i])._matches(values[i]):
            return False
    return True


cdef class Executor:
    """The calls that a script makes on every step, with no Python frame.

    Whatever is unusual (a mistake, a new shape, a variable that changed its type) goes to a hook
    that the subclass supplies: `_explain`, `_coerce`, `_rebind`, `_fit`, `_prepare` and `_interrupted`.
    """

    cdef readonly Context _context
    cdef readonly Lock _lock
    cdef Program program      # None until tensors are allocated
    cdef list regions         # a Tensor for each input and each output. The arena comes first, and the variables last.
    cdef Pace pace
    cdef Storage arena
    cdef uintptr_t* addresses
    cdef list variables
    cdef readonly tuple _variable_types  # those that the program was made for
    cdef list tensors         # by the file's index; None where there is no value to give
    cdef list inputs
    cdef list outputs
    cdef public tuple _output_names
    cdef readonly list _recent  # of session.Binding
    # For repeating the last call, to look at its intermediates.
    cdef readonly bint _is_fresh    # no input has been set since
    cdef public bint _is_repeated
    cdef readonly list _shadows     # the inputs as they were, once a script has a view through which to change them

    def __cinit__(self):
        self._context, self._lock, self.tensors, self._recent = UNSHARED, UNSHARED.lock, [], []

    def __dealloc__(self):
        free(self.addresses)

    def _share(self, Context context not None):
        self._context, self._lock = context, context.lock

    def _load(self, Program program not None, Storage arena not None, Py_ssize_t arena_bytes, list inputs, list outputs,
              list variables, list tensors):
        cdef list regions = [*inputs, *outputs]
        if program.region_count > 2 + len(regions) + len(variables) or arena.size < arena_bytes:
            raise ValueError("the program needs more memory than it was given")
        cdef uintptr_t* addresses = <uintptr_t*>calloc(2 + len(regions) + len(variables), sizeof(uintptr_t))
        if not addresses:
            raise MemoryError
        free(self.addresses)
        self.program, self.addresses, self.regions, self.tensors = program, addresses, regions, tensors
        self.arena, self.inputs, self.outputs, self.variables = arena, inputs, outputs, variables
        self._variable_types, self._is_fresh, self.pace = types_of(variables), False, first_pace()
        addresses[1] = <uintptr_t>arena.data
        for region, tensor in enumerate(regions, 2):
            addresses[<Py_ssize_t>region] = <uintptr_t>(<Tensor?>tensor).header.data
        if self._shadows is not None:
            self._shadows = None
            self._keep_inputs()

    def _expect(self, tuple variable_types not None):
        """The program was made for these, which may no longer be the variables' types."""
        if len(variable_types) == len(self.variables):
            self._variable_types = variable_types

    def _unload(self):
        self.program, self.tensors, self._is_fresh = None, [], False

    def _keep_inputs(self):
        if self._shadows is None:
            self._shadows = [Tensor(tensor, DYNAMIC) for tensor in self.inputs]

    cdef bint _locate_variables(self) noexcept:
        """Notes where each variable now lies, and says whether the program still suits them all."""
        cdef Py_ssize_t first = 2 + len(self.regions), i
        cdef ResourceVariable variable
        cdef bint unchanged = True
        for i in range(len(self.variables)):
            variable = <ResourceVariable>self.variables[i]
            unchanged &= variable._type() is self._variable_types[i]
            if variable.value is not None:
                self.addresses[first + i] = <uintptr_t>variable.value.header.data
        return unchanged

    cpdef _get_ready(self):
        if self.program is None or not self._locate_variables():
            self._prepare()
            self._locate_variables()

    cdef inline int _begin(self) except -1:
        self._context.start_call()
        if self.program is None or not self._locate_variables():
            self._get_ready()
        self._is_fresh = self._is_repeated = False
        return 0

    cdef inline int _end(self) except -1:
        if self._shadows is not None:
            for shadow, tensor in zip(self._shadows, self.inputs):
                (<Tensor>shadow)._copy_from(<Tensor>tensor)
        self._is_fresh = True
        return 0

    cdef inline int _call(self) except -1:
        self._begin()
        self._run(NULL)
        return self._end()

    def _repeat(self, list inputs, list outputs, Py_ssize_t count):
        """Makes `count` calls of a program that needs no Python, on the successive bytes of contiguous arrays."""
        cdef list arrays = [*inputs, *outputs]
        cdef Py_ssize_t input_count = len(inputs), total = len(arrays), row = 0, position = 0, i
        cdef Storage table = Storage(total * sizeof(Transfer))
        cdef Transfer* transfers = <Transfer*>table.data
        cdef Outcome outcome = DONE
        self._begin()
        if total != len(self.regions):
            raise ValueError("there must be an array for each input and output")
        for i in range(total):
            transfers[i] = transfer(self.regions[i], arrays[i], count)
        cdef Program program = self.program
        cdef Run run = Run(program.steps, self.addresses, self._context.team_for(program), 0, NULL, 0, 0)
        while row < count:
            with nogil:
                outcome = run_rows(&run, program.step_count, transfers, input_count, total, &row, &position, count)
            if outcome == TIME_TO_LOOK_UP:
                self._context.look_up()
                run.next_look = 0
            elif outcome != DONE:
                raise failure(f"row {row}: {self._plan.labels[position]}", <int>outcome)
        self._end()

    cdef int _run(self, double* seconds) except -1:
        cdef Program program = self.program
        cdef Team* team = NULL if self.pace.is_alone else self._context.team_for(program)
        cdef Run run = Run(program.steps, self.addresses, team, 0, seconds, 0, 0)
        cdef double began = platform.seconds_now() if program.is_parallel else 0
        cdef Py_ssize_t position = 0
        cdef Outcome outcome
        while True:
            with nogil:
                outcome = run_steps(&run, &position, program.step_count)
            if outcome == DONE:
                if program.is_parallel:
                    note_call(&self.pace, platform.seconds_now() - began)
                for output in self.outputs:
                    if (<Tensor>output).header.is_text:
                        (<Tensor>output)._hold_texts()
                return 0
            if outcome == TIME_TO_LOOK_UP:
                self._context.look_up()
                run.next_look = 0
                continue
            # A signal handler may run in any Python code, and must not change the program or move its memory.
            self._lock.is_sealed += 1
            try:
                self._interrupted(position, <int>outcome)
            finally:
                self._lock.is_sealed -= 1
            self._locate_variables()
            position += 1

    def _run_loaded(self):
        """Runs the program as part of a call that has already begun."""
        self._locate_variables()
        self._run(NULL)

    def _time_steps(self, bint is_whole_call):
        """Runs the program, and returns the seconds that each step took."""
        if is_whole_call:
            self._begin()
        self._locate_variables()
        cdef cnp.npy_intp count = self.program.step_count
        cdef cnp.ndarray seconds = cnp.PyArray_ZEROS(1, &count, cnp.NPY_DOUBLE, 0)
        self._run(<double*>cnp.PyArray_DATA(seconds))
        return seconds.tolist()

    cpdef Tensor _tensor(self, Py_ssize_t index, Py_ssize_t subgraph_index=0):
        if subgraph_index == 0 and 0 <= index < len(self.tensors) and self.tensors[index] is not None:
            return <Tensor>self.tensors[index]
        return self._explain(index, subgraph_index)

    def set_tensor(self, Py_ssize_t tensor_index, value):
        """Copies `value` to a tensor. Its type and shape must be the tensor's own."""
        cdef Tensor tensor
        self._lock.acquire()
        try:
            tensor = self._tensor(tensor_index)
            if not tensor._matches(value) or tensor.header.allocation == READ_ONLY:
                value = self._coerce(tensor_index, tensor, value)
            self._is_fresh = False
            tensor._write(value)
        finally:
            self._lock.release()

    def get_tensor(self, Py_ssize_t tensor_index, Py_ssize_t subgraph_index=0):
        """A copy of a tensor's value."""
        self._lock.acquire()
        try:
            return as_in_litert(self._tensor(tensor_index, subgraph_index).numpy())
        finally:
            self._lock.release()

    def invoke(self):
        """Runs the model on the inputs that were set. Other threads run meanwhile."""
        self._lock.acquire()
        try:
            self._call()
        finally:
            self._lock.release()

    cdef bint _switch(self, tuple values, bint strict) except -1:
        """Goes back to a recent set of shapes, if the values have one."""
        for binding in self._recent:
            if suits(values, (<tuple>binding)[0]) and (not strict or (<tuple>binding)[1]):
                self._rebind(binding)
                return True
        return False

    cpdef list _exchange(self, tuple values, bint strict):
        """Sets every input, runs, and copies every output, with no other thread in between."""
        cdef Py_ssize_t i
        self._lock.acquire()
        try:
            if not ((self.program is not None and suits(values, self.inputs)) or self._switch(values, strict)):
                values = self._fit(values, strict)
            for i in range(len(values)):
                (<Tensor>self.inputs[i])._write(values[i])
            self._call()
            return [(<Tensor>tensor).numpy() for tensor in self.outputs]
        finally:
            self._lock.release()

    def __call__(self, /, *inputs, **named):
        """Runs the model. Returns an array, or a dict by name if there are several outputs."""
        return self._returned(self._exchange(self._in_order(inputs, named) if named else inputs, True))

    cpdef _returned(self, list outputs):
        return outputs[0] if len(outputs) == 1 else dict(zip(self._output_names, outputs))

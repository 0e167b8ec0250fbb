# Strings as numbers, so that kernels move and compare them like any other element.
#
# Equal strings have the same number for as long as anything holds them, and a number is never used
# again. Zero is the empty string, and so is a number that nothing holds: stale memory is harmless.

# These hold addresses and not references. No Python code runs while they are used, so the GIL guards them.
cdef dict texts_by_content = {}, texts_by_number = {}
cdef int64_t next_text_number = 0


@cython.final
@cython.no_gc
cdef class Text:
    cdef bytes content
    cdef object number

    def __dealloc__(self):
        texts_by_content.pop(self.content, None)
        texts_by_number.pop(self.number, None)


cdef Text text_with(bytes content):
    global next_text_number
    address = texts_by_content.get(content)
    if address is not None:
        return <Text><void*><uintptr_t>address
    cdef Text text = Text.__new__(Text)
    text.content, text.number = content, next_text_number
    next_text_number += 1
    texts_by_content[content] = texts_by_number[text.number] = <uintptr_t><void*>text
    return text


cdef Text EMPTY_TEXT = text_with(b"")


cdef Text text_numbered(int64_t number):
    address = texts_by_number.get(number)
    return EMPTY_TEXT if address is None else <Text><void*><uintptr_t>address


cdef bytes encoded(item):
    if type(item) is bytes:
        return item
    if isinstance(item, bytes):
        return PyBytes_FromStringAndSize(PyBytes_AS_STRING(item), PyBytes_GET_SIZE(item))
    if not isinstance(item, str):
        raise InvalidArgumentError(f"a tensor of strings holds str or bytes, not {type(item).__name__}")
    try:
        return PyUnicode_AsUTF8String(item)
    except UnicodeEncodeError as error:
        raise InvalidArgumentError(f"a string cannot be stored as UTF-8: {error}") from None


cdef list write_texts(int64_t* numbers, cnp.ndarray strings):
    """Returns the objects that must be kept for the numbers to stay good."""
    cdef list items = cnp.PyArray_ToList(cnp.PyArray_Ravel(strings, cnp.NPY_CORDER))
    cdef list texts = [text_with(encoded(item)) for item in items]
    cdef Py_ssize_t i
    for i in range(len(texts)):
        numbers[i] = (<Text>texts[i]).number
    return texts


cdef list texts_at(const int64_t* numbers, Py_ssize_t count):
    return [text_numbered(numbers[i]) for i in range(count)]


cpdef cnp.ndarray strings_of(cnp.ndarray numbers):
    """From int64 to bytes objects."""
    numbers = cnp.PyArray_FROM_OTF(numbers, cnp.NPY_INT64, cnp.NPY_ARRAY_IN_ARRAY)
    cdef cnp.ndarray strings = cnp.PyArray_EMPTY(
        cnp.PyArray_NDIM(numbers), cnp.PyArray_DIMS(numbers), cnp.NPY_OBJECT, 0)
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(numbers)):
        cnp.PyArray_SETITEM(strings, <void**>cnp.PyArray_DATA(strings) + i,
                            text_numbered((<int64_t*>cnp.PyArray_DATA(numbers))[i]).content)
    return strings

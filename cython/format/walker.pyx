"""Reads a flatbuffer into dicts and lists, checking every offset against the size of the file.

The layout comes from tflite_py.format.schema. Byte vectors become (offset, size) pairs, and only
the blocks that the walk touches are fetched, so the weights are not read here.
"""

cimport cython
from cpython.buffer cimport PyBUF_WRITE
from cpython.memoryview cimport PyMemoryView_FromMemory
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy

import numpy as np

from tflite_py.errors import InvalidModelError
from tflite_py.format.schema import ENUMS, TABLES, UNIONS


cdef enum:
    BLOCK_BYTES = 16384
    # Tables may share their parts, so a small file can describe a huge tree. Real ones stay below 2.
    WORK_PER_BYTE = 16


cdef enum Kind:
    BOOL
    BYTE
    UBYTE
    SHORT
    USHORT
    INT
    UINT
    LONG
    ULONG
    FLOAT
    STRING
    TABLE
    UNION


# The kind, and numpy's name for it.
cdef dict SCALARS = {
    "bool": (BOOL, "?"), "byte": (BYTE, "i1"), "ubyte": (UBYTE, "u1"), "short": (SHORT, "<i2"),
    "ushort": (USHORT, "<u2"), "int": (INT, "<i4"), "uint": (UINT, "<u4"), "long": (LONG, "<i8"),
    "ulong": (ULONG, "<u8"), "float": (FLOAT, "<f4"),
}


cdef union Scalar:
    int8_t byte_
    uint8_t ubyte_
    int16_t short_
    uint16_t ushort_
    int32_t int_
    uint32_t uint_
    int64_t long_
    uint64_t ulong_
    float float_


@cython.final
cdef class Field:
    cdef str name
    cdef str type_name
    cdef int slot
    cdef Kind kind
    cdef Py_ssize_t size  # of a scalar, or of a vector's element
    cdef bint is_vector
    cdef object default
    cdef object dtype
    cdef tuple names      # an enum's values, or a union's tables

    def __cinit__(self, str name, int slot, str type_name, default):
        self.name, self.slot, self.default, self.size = name, slot, default, 4
        self.is_vector = type_name.startswith("[")
        self.type_name = type_name = type_name.strip("[]")
        if type_name in ENUMS:
            type_name, self.names = ENUMS[type_name]
        if type_name in SCALARS:
            self.kind, code = SCALARS[type_name]
            self.dtype = np.dtype(code)
            self.size = self.dtype.itemsize
        elif type_name in UNIONS:
            self.kind, self.names = UNION, UNIONS[type_name]
        else:
            self.kind = STRING if type_name == "string" else TABLE


cdef dict compiled_tables = {}


cdef list fields_of(str table):
    if table not in compiled_tables:
        compiled_tables[table] = [Field(*row) for row in TABLES[table]]
    return compiled_tables[table]


@cython.final
cdef class Walker:
    cdef object source
    cdef char* image       # as large as the file, but only the fetched blocks take memory
    cdef uint8_t* fetched
    cdef int64_t size
    cdef int64_t work_left
    cdef Field field       # being read, for messages

    def __cinit__(self, source):
        self.source, self.size = source, min(source.size, 2**31 - 1)  # what lies beyond is reached by Buffer.offset
        self.work_left = WORK_PER_BYTE * self.size + 65536
        self.image, self.fetched = <char*>malloc(self.size + 1), <uint8_t*>calloc(self.size // BLOCK_BYTES + 1, 1)
        if not self.image or not self.fetched:
            raise MemoryError

    def __dealloc__(self):
        free(self.image)
        free(self.fetched)

    cdef int check(self, int64_t position, int64_t size) except -1:
        if position < 0 or position + size > self.size:
            raise InvalidModelError(
                f"the model is truncated or damaged: {self.field.name if self.field else 'its root table'} "
                f"needs bytes {position:,} to {position + size:,} of a file of {self.size:,}")
        return 0

    cdef const char* at(self, int64_t position, int64_t size) except NULL:
        cdef int64_t block, start, length
        self.check(position, size)
        self.work_left -= size
        if self.work_left < 0:
            raise InvalidModelError("the model is damaged: its tables describe far more than the file holds")
        for block in range(position // BLOCK_BYTES, (position + size + BLOCK_BYTES - 1) // BLOCK_BYTES):
            if not self.fetched[block]:
                start = block * BLOCK_BYTES
                length = min(<int64_t>BLOCK_BYTES, self.size - start)
                self.source.read_into(PyMemoryView_FromMemory(self.image + start, length, PyBUF_WRITE), start)
                self.fetched[block] = True
        return self.image + position

    cdef Scalar number(self, int64_t position, Py_ssize_t size) except *:
        cdef Scalar value
        value.ulong_ = 0
        memcpy(&value, self.at(position, size), size)
        return value

    cdef int64_t follow(self, int64_t position) except -1:
        return position + self.number(position, 4).uint_

    cdef object scalar(self, Field field, int64_t position):
        cdef Scalar value = self.number(position, field.size)
        cdef int64_t integer = value.long_
        if field.kind == FLOAT:
            return value.float_
        if field.kind == BOOL:
            return value.ubyte_ != 0
        if field.kind == ULONG:
            return value.ulong_
        if field.kind == BYTE:
            integer = value.byte_
        elif field.kind == SHORT:
            integer = value.short_
        elif field.kind == INT:
            integer = value.int_
        return field.names[integer] if field.names is not None and 0 <= integer < len(field.names) else integer

    cdef object vector(self, Field field, int64_t position):
        cdef int64_t count = self.number(position, 4).uint_, start = position + 4, i
        self.check(start, count * field.size)
        if field.kind == UBYTE and field.name != "values":  # those are a sparse tensor's indices
            return start, count
        if field.kind == INT or field.names is not None:
            return tuple([self.scalar(field, start + i * field.size) for i in range(count)])
        if field.dtype is not None:
            return np.frombuffer(self.at(start, count * field.size)[:count * field.size], field.dtype)
        return [self.element(field, start + i * 4) for i in range(count)]

    cdef object element(self, Field field, int64_t position):
        cdef int64_t length
        self.field = field
        if field.kind == TABLE:
            return self.table(field.type_name, self.follow(position))
        if field.kind == STRING:
            position = self.follow(position)
            length = self.number(position, 4).uint_
            return PyUnicode_DecodeUTF8(self.at(position + 4, length), length, "backslashreplace")
        return self.scalar(field, position)

    cdef int64_t slot_offset(self, int64_t vtable, int64_t vtable_size, int slot) except -1:
        return self.number(vtable + 4 + 2 * slot, 2).ushort_ if 6 + 2 * slot <= vtable_size else 0

    cdef object union_member(self, Field field, int64_t tag_position, int64_t position):
        cdef int tag = self.number(tag_position, 1).ubyte_
        if tag == 0:
            return None
        if tag >= len(field.names):
            return tag, {}
        return field.names[tag], self.table(field.names[tag], self.follow(position))

    cdef dict table(self, str name, int64_t position):
        cdef int64_t vtable = position - self.number(position, 4).int_
        cdef int64_t vtable_size = self.number(vtable, 2).ushort_, offset, tag_offset
        cdef dict values = {}
        cdef Field field
        for field in fields_of(name):
            self.field = field
            offset = self.slot_offset(vtable, vtable_size, field.slot)
            if not offset:
                value = field.default
            elif field.is_vector:
                value = self.vector(field, self.follow(position + offset))
            elif field.kind == UNION:
                tag_offset = self.slot_offset(vtable, vtable_size, field.slot - 1)
                value = self.union_member(field, position + tag_offset, position + offset) if tag_offset else None
            else:
                value = self.element(field, position + offset)
            values[field.name] = value
        return values


def walk(source, str root):
    """The root table of the flatbuffer in `source`."""
    cdef Walker walker = Walker(source)
    return walker.table(root, walker.follow(0))

"""FarmHash's Fingerprint64 (Geoff Pike, 2014), on which LSH_PROJECTION's results depend."""

from __future__ import annotations

_MASK = 2**64 - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F


def _word(content: bytes, at: int, size: int = 8) -> int:
    return int.from_bytes(content[at:][:size], "little")


def _turn(x: int, bits: int) -> int:
    x &= _MASK
    return (x >> bits | x << 64 - bits) & _MASK


def _stir(x: int) -> int:
    x &= _MASK
    return x ^ x >> 47


def _pair(u: int, v: int, factor: int) -> int:
    return _stir((v ^ _stir((u ^ v) * factor)) * factor) * factor & _MASK


def _short(content: bytes) -> int:
    size = len(content)
    factor = _K2 + 2 * size
    if size < 8:
        return _pair(size + (_word(content, 0, 4) << 3), _word(content, -4, 4), factor)
    if size <= 16:
        a, b = _word(content, 0) + _K2, _word(content, -8)
        return _pair(_turn(b, 37) * factor + a, (_turn(a, 25) + b) * factor, factor)
    a, b, c = _word(content, 0) * (_K1 if size <= 32 else _K2), _word(content, 8), _word(content, -8) * factor
    y = _turn(a + b, 43) + _turn(c, 30) + _word(content, -16) * _K2
    z = _pair(y, a + _turn(b + _K2, 18) + c, factor)
    if size <= 32:
        return z
    e, f = _word(content, 16) * factor, _word(content, 24)
    g, h = (y + _word(content, -32)) * factor, (z + _word(content, -24)) * factor
    return _pair(_turn(e + f, 43) + _turn(g, 30) + h, e + _turn(f + a, 18) + g, factor)


def _half_block(block: bytes, a: int, b: int) -> tuple[int, int]:
    first, last = a + _word(block, 0), _word(block, 24)
    total = first + _word(block, 8) + _word(block, 16)
    return (total + last) & _MASK, (_turn(b + first + last, 21) + _turn(total, 44) + first) & _MASK


def fingerprint(content: bytes) -> int:
    """Of at least four bytes."""
    if len(content) <= 64:
        return _short(content)
    y = 81 * _K1 + 113
    x, z, v, w = 81 * _K2 + _word(content, 0), _stir(y * _K2 + 113) * _K2, (0, 0), (0, 0)
    starts, factor, weight = [*range(0, len(content) - 64, 64), len(content) - 64], _K1, 1
    for start in starts:
        block = content[start : start + 64]
        if start == starts[-1]:
            factor, weight, w = _K1 + ((z & 255) << 1), 9, (w[0] + (len(content) - 1 & 63), w[1])
            v, w = (v[0] + w[0], v[1]), (2 * w[0] + v[0], w[1])
        x = _turn(x + y + v[0] + _word(block, 8), 37) * factor ^ w[1] * weight
        y = _turn(y + v[1] + _word(block, 48), 42) * factor + v[0] * weight + _word(block, 40)
        z = _turn(z + w[0], 33) * factor
        v, w = _half_block(block, v[1] * factor, x + w[0]), _half_block(block[32:], z + w[1], y + _word(block, 16))
        x, z = z, x
    return _pair(_pair(v[0], w[0], factor) + _stir(y) * _K0 + z, _pair(v[1], w[1], factor) + x, factor)

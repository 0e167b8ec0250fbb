"""Images and audio, as a model's input."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py.errors import InvalidArgumentError
from tflite_py.tensor_type import UNKNOWN, Shape

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def read_image(path: Path, pattern: Shape, note: Callable[[str], None]) -> tuple[NDArray[np.float32], int]:
    """The pixels, from 0 to 255, at the input's size and in its layout; and the axis of the channels."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    sizes = (
        pattern[-3:]
        if len(pattern) == 4 or (len(pattern) == 3 and pattern[0] not in (1, UNKNOWN))
        else (*pattern[-2:], 1)
    )
    is_planar = len(sizes) == 3 and sizes[2] not in _MODES
    if len(sizes) != 3 or len(pattern) > 4 or sizes[0 if is_planar else 2] not in _MODES:
        raise InvalidArgumentError(f"the model's input is {list(pattern)}, which is not an image")
    height, width, channels = (*sizes[1:], sizes[0]) if is_planar else sizes
    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
    except (UnidentifiedImageError, Image.DecompressionBombError, SyntaxError) as error:
        raise InvalidArgumentError(f"it is not an array, audio or a readable image: {error}") from None
    if image.mode.startswith("I"):  # Pillow would clip 16-bit greys
        image = Image.fromarray(np.rint(np.asarray(image).clip(0, 65535) / 257).astype(np.uint8))
    image = image.convert("RGBA")
    if channels < 4 and np.asarray(image)[..., 3].min() < 255:
        note("the image is partly transparent, and is put on white")
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    size = (image.width if width == UNKNOWN else width, image.height if height == UNKNOWN else height)
    pixels = np.atleast_3d(
        np.asarray(image.convert(_MODES[channels]).resize(size, Image.Resampling.BILINEAR), np.float32)
    )
    return (pixels.transpose(2, 0, 1), 0) if is_planar else (pixels, 2)


def read_audio(path: Path, pattern: Shape, rate: int | None, note: Callable[[str], None]) -> NDArray[Any]:
    """Mono samples from -1 to 1, with a row for each call."""
    import soundfile
    import soxr

    long_axes = [axis for axis, size in enumerate(pattern) if size > 1] or [a for a, n in enumerate(pattern) if n != 1][
        -1:
    ]
    if len(long_axes) > 1:
        raise InvalidArgumentError(f"the model's input is {list(pattern)}: features, and not a waveform")
    try:
        with path.open("rb") as file:
            channels, file_rate = soundfile.read(file, dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise InvalidArgumentError(f"it is not readable audio: {error.error_string}") from None
    if not channels.size:
        raise InvalidArgumentError("it has no samples")
    if rate is None:
        note(f"the model does not say its sample rate, so it gets the file's {file_rate} Hz: --rate resamples")
    samples = channels.mean(axis=1)
    samples = samples if rate in (None, file_rate) else soxr.resample(samples, file_rate, rate)
    length = pattern[long_axes[0]] if long_axes else 1
    length = len(samples) if length == UNKNOWN else length
    shape = [length if [axis] == long_axes else 1 for axis in range(len(pattern))]
    return np.pad(samples, (0, -len(samples) % length)).reshape(-1, *shape)

"""Turn a column of arrays or of image files into one tensor."""

import math
from io import BytesIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.config.image import Image
from inference_assets.errors import DataError, first_line
from inference_assets.models.inputs.binding import Input, Tensor

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")


def to_tensor(values: pa.Array, wanted: Input) -> np.ndarray:
    tensor = wanted.tensor or Tensor()
    if tensor.image:
        return _from_images(values, wanted.name, tensor, tensor.image)
    if pa.types.is_binary(values.type) or pa.types.is_large_binary(values.type):
        raise DataError(
            f"The column {wanted.name!r} holds bytes, but a model takes numbers. If they are "
            "images, give the member an `image`, such as `image: imagenet`."
        )
    rows, shape = len(values), []
    while isinstance(values, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        lengths = pc.unique(pc.list_value_length(values))
        if len(lengths) > 1 or lengths.null_count:
            raise DataError(
                f"The column {wanted.name!r} has a null, or arrays of different lengths, so it is "
                "no tensor. Pad them in the source."
            )
        shape.append(lengths[0].as_py())
        values = values.flatten()
    if tensor.shape is not None and -1 not in tensor.shape:
        if math.prod(shape) != math.prod(tensor.shape):
            raise DataError(
                f"The column {wanted.name!r} has {math.prod(shape):,} values a row, but a model "
                f"takes the shape {tensor.shape}. Correct the source, or the member's `inputs`."
            )
        shape = list(tensor.shape)
    elif tensor.shape is not None and len(shape) < len(tensor.shape):
        shape = list(tensor.shape)
    elif not shape and tensor.shape is None:  # as a frame of one column is a matrix
        shape = [1]
    return _typed(values, wanted.name, np.dtype(tensor.dtype)).reshape(rows, *shape)


def _typed(values: pa.Array, name: str, dtype: np.dtype) -> np.ndarray:
    if values.null_count and dtype.kind != "f":
        raise DataError(
            f"The column {name!r} has a null, which a tensor of {dtype} cannot hold. Replace it "
            "in the source."
        )
    typed = values.cast(pa.from_numpy_dtype(dtype), safe=dtype.kind != "f")
    return typed.to_numpy(zero_copy_only=False)


def _from_images(files: pa.Array, name: str, tensor: Tensor, image: Image) -> np.ndarray:
    if not (pa.types.is_binary(files.type) or pa.types.is_large_binary(files.type)):
        raise DataError(
            f"A member takes {name!r} as an image file's bytes, but it is {files.type}. Name a "
            "binary column in the member's `inputs`."
        )
    pixels = np.empty((len(files), image.size[0], image.size[-1], tensor.colors), np.float32)
    for row, file in enumerate(files):
        try:
            pixels[row] = _decode(file.as_py() or b"", image, tensor.colors)
        except Exception as error:  # Pillow's plugins raise many kinds
            cause = "unknown format" if "cannot identify" in str(error) else first_line(error)
            raise DataError(
                f"{name!r} is not a readable image ({cause}). Replace or remove the file."
            ) from error
    # Along whole lines, since NumPy is slow to broadcast over an axis of three.
    lines = pixels.reshape(-1, image.size[-1] * tensor.colors)
    lines /= np.float32(image.divide_by)
    lines -= np.resize(np.array(image.mean, np.float32), lines.shape[1])
    lines /= np.resize(np.array(image.std, np.float32), lines.shape[1])
    pixels = pixels.astype(tensor.dtype, copy=False)
    return pixels.transpose(0, 3, 1, 2) if tensor.colors_first else pixels


def _decode(content: bytes, image: Image, colors: int) -> np.ndarray:
    """The same pixels as torchvision's Resize and CenterCrop give."""
    from PIL import Image as Pillow  # only executors that score images need it
    from PIL import ImageOps

    picture: Pillow.Image = Pillow.open(BytesIO(content), formats=_FORMATS)
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode.startswith("I;16"):  # `convert` would clip it to white
        picture = Pillow.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.mode != (mode := "L" if colors == 1 else "RGB"):
        picture = picture.convert(mode)
    height, width = image.size[0], image.size[-1]
    scaled = width, height
    if image.resize:
        shorter = min(picture.size)
        scaled = image.resize * picture.width // shorter, image.resize * picture.height // shorter
    picture = picture.resize(scaled, Pillow.Resampling[image.interpolation.upper()])
    left, top = round((scaled[0] - width) / 2), round((scaled[1] - height) / 2)
    cropped = picture.crop((left, top, left + width, top + height))
    return np.asarray(cropped).reshape(height, width, colors)

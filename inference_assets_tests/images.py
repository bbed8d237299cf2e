"""Small pictures, as the bytes of their files."""

from io import BytesIO

import numpy as np
from PIL import Image


def picture(seed, size=(40, 30), kind="PNG"):
    pixels = np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)
    Image.fromarray(pixels).save(file := BytesIO(), kind)
    return file.getvalue()


def pixels_of(content):
    return np.asarray(Image.open(BytesIO(content)).convert("RGB"))

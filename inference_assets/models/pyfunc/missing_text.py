"""Which of pandas' two markers for missing text a model was trained on.

Arrow has one null, but imputers and encoders tell None from NaN, and take the one that they do not
know for an ordinary label.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.encoders import category_encoder_labels
from inference_assets.models.inputs.labels import marker_names
from inference_assets.models.pyfunc.parts import library_of, parts_of


def missing_text(model: object) -> float | None:
    """NaN if the model's imputers and encoders know only that, and otherwise None."""
    known = {name for part in parts_of(model) for name in _known_markers(part)}
    return math.nan if known == {"nan"} else None


def missing_text_in(wanted: Input, otherwise: float | None) -> float | None:
    """What a column's own encoder knows comes first, since two columns may have differed."""
    if wanted.encoded and wanted.encoded.markers:
        return None if "None" in wanted.encoded.markers else math.nan
    return otherwise


def _known_markers(part: Any) -> Iterator[str]:
    held, every_labels = getattr(part, "__dict__", {}), []
    if library_of(part) == "sklearn":
        yield from marker_names([held["missing_values"]] if "missing_values" in held else [])
        every_labels = [each for each in held.get("categories_", ()) if each.dtype.kind in "OU"]
    elif library_of(part) == "category_encoders":
        every_labels = list(category_encoder_labels(part).values())
    for labels in every_labels:
        yield from marker_names(labels)
        # Behind `astype(str)`, the marker has become a label like any other.
        yield from {"nan", "None"}.intersection(np.asarray(labels).tolist())

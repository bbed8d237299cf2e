"""Put two packs' arrays together, without laying out any tree again."""

from collections.abc import Mapping

import numpy as np

from inference_assets.trees import layout

Arrays = Mapping[str, np.ndarray]


def joined(first: Arrays, second: Arrays, columns: Mapping[int, int]) -> dict[str, np.ndarray]:
    """Return the arrays of a pack with the models of `first`, and then those of `second`.

    `columns` gives the new index of each of the second's columns. A model that reads any other
    column keeps its position, but must not be scored.
    """
    lengths = {name: len(array) for name, array in first.items()}
    new_index = np.zeros(second["reads"].shape[1], np.int64)
    new_index[list(columns)] = list(columns.values())

    models, lanes, scales = (second[name].copy() for name in ("models", "lanes", "scales"))
    for name, field in layout.FIRST_FIELDS.items():
        # The sweep's nodes and the walk's have one field, which each model uses for its own.
        users = {"sweep_nodes": models["is_swept"], "walk_nodes": ~models["is_swept"]}
        models[field][users.get(name, slice(None))] += lengths[name]
    has_table = lanes["table"] != layout.PREVIOUS_MINUS_ONE
    lanes["table"][has_table] += lengths["tables"]
    lanes["scale"][has_table] += lengths["scales"]
    scales["first_cut"] += lengths["cuts"]
    scales["origin"] += lengths["buckets"]
    scales["column"] = new_index[scales["column"]]
    slots = new_index[second["slots"]]
    moved = {**second, "models": models, "lanes": lanes, "scales": scales, "slots": slots}

    count, width = first["reads"].shape
    reads = np.zeros((count + len(models), max(width, new_index.max() + 1)), bool)
    reads[:count, :width] = first["reads"]
    reads[count:, list(columns.values())] = second["reads"][:, list(columns)]
    return {"reads": reads} | {
        name: np.concatenate([first[name], moved[name]], dtype=dtype)
        for name, dtype in layout.ARRAYS.items()
        if name != "reads"
    }

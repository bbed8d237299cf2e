"""Match rows against typed keys."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.arrow.texts import to_text


def key_matcher(keys: pa.Table) -> Callable[[pa.RecordBatch], pa.Array]:
    """Make a function that marks the rows with one of the keys, in time that ignores how many."""

    def comparable(values: pa.Array) -> pa.Array:
        return to_text(values) if pa.types.is_nested(values.type) else values

    def codes(batch: pa.RecordBatch | pa.Table) -> pa.Array:
        """Spell each row as the places of its values among the keys', or as null."""
        columns = (comparable(batch[name].cast(keys[name].type)) for name in distinct)
        places = map(pc.index_in, columns, distinct.values())
        return pc.binary_join_element_wise(*(each.cast(pa.string()) for each in places), ",")

    distinct = {name: comparable(keys[name]).unique() for name in keys.column_names}
    wanted = codes(keys)
    return lambda batch: pc.is_in(codes(batch), wanted)

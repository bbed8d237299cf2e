"""Read a source as the features step does, short of landing it. Its warning is raised."""

import datetime as dt
import struct

import google_crc32c

from inference_assets.config.features import Features
from inference_assets.errors import DataError
from inference_assets.sources.dates import reject_bad_dates, rows_on
from inference_assets_tests.project import collected

DAY = dt.date(2026, 1, 2)


def read_day(engine, **source):
    features = Features(source=source, key="id", date_column="day")
    with engine.serving(features, {}):
        frame = (reader := engine.reader(features)).open(DAY)
        if warning := reader.type_warning(frame, {}):
            raise DataError(warning)
        reject_bad_dates(frame, features)
        rows = collected(rows_on(frame, features, DAY)).drop("day").to_pylist()
    return sorted(rows, key=lambda row: row["id"])


def example(**features):
    """A tf.train.Example, encoded here so that it does not depend on the reader's own protos."""
    entries = [_field(1, name.encode()) + _field(2, _list(v)) for name, v in features.items()]
    return _field(1, b"".join(_field(1, entry) for entry in entries))


def tfrecords(*records):
    parts = [part for record in records for part in (struct.pack("<Q", len(record)), record)]
    return b"".join(part + _checksum(part) for part in parts)


def _list(value):
    values = value if isinstance(value, list) else [value]
    if isinstance(values[0], bytes):
        return _field(1, b"".join(_field(1, each) for each in values))
    if isinstance(values[0], float):
        return _field(2, _field(1, struct.pack(f"<{len(values)}f", *values)))
    return _field(3, _field(1, b"".join(_varint(each % 2**64) for each in values)))


def _field(number, data):
    return bytes([number << 3 | 2]) + _varint(len(data)) + data


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _checksum(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

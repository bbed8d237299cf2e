import pyarrow as pa
import pytest

from inference_assets.arrow.table import ArrowTable
from inference_assets.errors import DataError
from inference_assets.lake.small_table import SmallTable

pytestmark = pytest.mark.on_arrow


@pytest.mark.parametrize("is_local", [True, False])
def test_rows_of_a_newer_format_are_refused(tmp_path, is_local):
    table = ArrowTable(str(tmp_path / "table"), tmp_path / "lock", is_local)
    small, rows = SmallTable(table, 2), {"kind": ["old", "new"], "format_version": [2, 3]}
    assert small.read([("kind", "=", "old")]) == []
    small.append(pa.table(rows), ())
    assert small.read([("kind", "=", "old")]) == [{"kind": "old", "format_version": 2}]
    with pytest.raises(DataError, match=r"A newer release wrote .*table\. Upgrade"):
        small.read([("kind", "=", "new")])

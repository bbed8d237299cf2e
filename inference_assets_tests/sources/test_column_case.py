"""A table ignores the case of its columns' names, so a source may change it on any date."""

import pandas as pd
import pytest

from inference_assets.steps.messages import SourceRequest
from inference_assets_tests.project import DAY, NEXT_DAY
from inference_assets_tests.values.saving import use_source

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]


def test_a_header_that_changes_its_case_names_the_landed_columns(project, registry):
    model = registry.add_function(lambda f: f.price, example=pd.DataFrame({"price": [1.5]}))
    use_source(project, {"format": "csv", "path": "rows.csv"}, model)
    (file := project.folder / "rows.csv").write_text(f"ID,Day,Price,Note\n01,{DAY},1.50,\n")
    project.score(DAY)
    file.write_text(f"id,DAY,PRICE,NOTE\n02,{NEXT_DAY},2.50,7\n")
    project.score(NEXT_DAY)
    published = project.read("predictions_a")
    assert (published.id.tolist(), published.prediction.tolist()) == (["01", "02"], [1.5, 2.5])
    assert {"Price", "Note"} <= project.table("features").types.keys()
    # Otherwise a sensor would take the date for a changed one at every look.
    seen = project.step(SourceRequest, dates=[NEXT_DAY]).result[str(NEXT_DAY)]
    assert seen == project.features(NEXT_DAY).data_version

"""Curves of an ensemble whose members have `reuse`."""

import numpy as np
import pytest

from inference_assets_tests.project import failed, feature_rows

pytestmark = pytest.mark.parametrize("kind", ["arrow"])


def test_a_stored_answer_serves_a_whole_curve_unless_its_inputs_vary(project, registry, tmp_path):
    rows, bill, grid = feature_rows(products="A"), tmp_path / "bill", [1, -0.5, 2]

    def service(frame):
        with bill.open("a") as file:
            file.write("." * len(frame))
        return frame.y * 2

    paid = registry.add_function(service, example=rows[["y"]], output=np.ones(2))
    varied = registry.add_function(lambda frame: frame.x * frame.y, output=np.ones(2))
    project.write(rows)
    project.members({"model": paid, "reuse": True}, {"model": varied, "reuse": True})
    project.settings["layout"]["scenario"] = "none"
    assert not failed(project.score())
    asked = len(bill.read_text())
    project.settings["products"]["A"]["what_if"] = {"column": "x", "values": grid}
    assert not failed(project.score())
    curves = project.read("predictions_a").what_if
    expected = [[(y * 2 + x * y) / 2 for x in grid] for y in rows.y]
    np.testing.assert_allclose([[each["prediction"] for each in own] for own in curves], expected)
    assert len(bill.read_text()) == asked >= rows.y.nunique()

"""Curves of an ensemble whose members have `reuse`."""

import numpy as np
import pytest

from inference_assets_tests.project import NEXT_DAY, failed, feature_rows

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]


def billing(bill, function):
    def predict(frame):
        with bill.open("a") as file:
            file.write("." * len(frame))
        return function(frame)

    return predict


def test_a_curve_is_asked_once_and_only_of_members_whose_inputs_vary(project, registry, tmp_path):
    rows, grid = feature_rows(products="A").fillna(0.5), [1, -0.5, 2]
    bills = tmp_path / "fixed", tmp_path / "varied"
    fixed, varied = map(
        billing, bills, (lambda frame: frame.y * 2, lambda frame: frame.x * frame.y)
    )
    project.members(
        {
            "model": registry.add_function(fixed, example=rows[["y"]], output=np.ones(2)),
            "reuse": True,
        },
        {"model": registry.add_function(varied, output=np.ones(2)), "reuse": True},
    )
    project.settings["layout"]["scenario"] = "none"
    project.settings["products"]["A"]["what_if"] = {"column": "x", "values": grid}
    # With a limit on tasks no member is probed, so the bills hold only the rows that were asked.
    project.settings["products"]["A"]["scoring"] = {"max_tasks": 2}
    later = rows.assign(day=NEXT_DAY)
    later.loc[:4, "y"] += np.arange(1, 6) / 1000
    project.write(rows)
    assert not failed(project.score())
    project.write(later, mode="append")
    before = [len(bill.read_text()) for bill in bills]

    assert not failed(project.score(NEXT_DAY))

    assert [len(bill.read_text()) for bill in bills] == [before[0] + 5, before[1] + 5 * (1 + 3)]
    curves = project.read("predictions_a", ["day", "id"]).what_if
    expected = [[(y * 2 + x * y) / 2 for x in grid] for y in [*rows.y, *later.y]]
    np.testing.assert_allclose([[each["prediction"] for each in own] for own in curves], expected)

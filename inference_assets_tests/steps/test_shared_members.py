"""A member that the champion and a challenger both have is called once."""

from pathlib import Path

import numpy as np
import pytest

from inference_assets_tests.project import failed, feature_rows

STAGING = "scratch_staging_a_20260101"


@pytest.fixture
def rows(project):
    project.settings["layout"]["scenario"] = "none"
    project.write(rows := feature_rows(60, products="A"))
    return rows


@pytest.fixture
def service(project, registry, billing):
    """The champion's one member."""
    model = billing.model(registry, declares_output=True)
    project.settings["products"]["A"]["ensemble"] = {"members": [model]}
    return model


def predictions(project, challenger=None):
    if challenger is None:
        return project.read("predictions_a").prediction
    return project.read("challengers_a").query("challenger == @challenger").prediction


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_a_challenger_pays_only_for_rows_that_the_champion_did_not_ask(
    project, rows, service, billing
):
    is_high = rows.half == "high"
    project.settings["products"]["A"] = {
        "ensemble": {
            "members": [
                {"model": service, "when": {"half": "low"}},
                {"model": project.model, "when": {"half": "high"}},
            ]
        },
        "challengers": {"next": {"members": [service, project.model]}},
    }
    assert not failed(project.score())
    assert set(billing.bill()) == set(rows.x[~is_high])
    billing.rate = 3
    assert not failed(project.challengers())
    assert billing.bill() == sorted(rows.x[is_high])
    trees = project.booster.predict(rows[["x", "y"]])
    np.testing.assert_allclose(predictions(project), np.where(is_high, trees, 2 * rows.x))
    np.testing.assert_allclose(predictions(project, "next"), (rows.x * (2 + is_high) + trees) / 2)
    assert set(project.read("predictions_a")) | {"challenger"} == set(project.read("challengers_a"))
    assert not list((project.folder / "warehouse").glob("scratch_*"))


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_a_random_member_gives_both_the_same_answer_for_each_key(project, registry, rows):
    project.write(rows.assign(x=1.0, y=1.0))
    draws = registry.add_function(
        lambda frame: [
            {"draw": n, "word": f"{n}"} for n in np.random.default_rng().random(len(frame))
        ]
    )
    project.settings["products"]["A"]["ensemble"] = {"members": [draws]}
    project.challenge(next=draws)
    assert not failed(project.score()) and not failed(project.challengers())
    assert predictions(project, "next").tolist() == predictions(project).tolist()
    assert len({each["draw"] for each in predictions(project)}) == len(rows)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["arrow"])
def test_other_params_or_columns_are_other_members(project, rows, service, billing):
    swapped = {"model": service, "inputs": {"x": "y", "y": "x"}, "when": {"half": "high"}}
    project.settings["products"]["A"]["challengers"] = {
        "offset": {"members": [{"model": service, "params": {"offset": 1}}]},
        "swapped": {"members": [{"model": service, "when": {"half": "low"}}, swapped]},
    }
    project.score()
    assert not failed(project.challengers())
    np.testing.assert_allclose(predictions(project, "offset"), 2 * rows.x + 1)
    read = rows.x.where(rows.half == "low", rows.y)
    np.testing.assert_allclose(predictions(project, "swapped"), 2 * read)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["arrow"])
def test_a_blocked_date_keeps_its_answers_and_rejects_the_same_rows(
    project, rows, service, billing
):
    billing.unreadable, billing.unknown = {rows.x[3]}, {rows.x[5]}
    alone = project.score()
    reasons = project.read(STAGING).dropna(subset="id")[["id", "reason"]]
    project.challenge(next=service)
    assert failed(project.score()) == failed(alone) == ["few_rows_rejected"]
    assert project.read(STAGING).dropna(subset="id")[["id", "reason"]].equals(reasons)
    billing.bill()
    project.settings["quality"]["max_rejected_share"] = 0.1
    assert project.predict().metadata["outcome"] == "published from staging"
    assert project.challengers().metadata["next/rows"] == len(rows) - 2
    assert set(billing.bill()) == {rows.x[3]}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["arrow"])
def test_answers_that_depend_on_their_batch_must_be_accepted_again(project, registry, rows):
    centred = registry.add_function(lambda frame: frame.x - frame.x.mean())
    project.settings["products"]["A"]["ensemble"] = {"members": [centred]}
    project.challenge(next=centred)
    assert failed(project.score()) == ["rows_scored_alike"]
    project.predict(accept=["rows_scored_alike"])
    assert failed(project.challengers()) == ["challengers_scored"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["arrow"])
def test_force_takes_only_its_own_runs_answers(project, rows, service, billing):
    project.challenge(next=service)
    project.score()
    billing.rate = 3
    project.challengers(force=True, forced_run="first")
    np.testing.assert_allclose(predictions(project, "next"), 3 * rows.x)
    billing.rate = 4
    project.predict(force=True, forced_run="second")
    billing.bill()
    project.challengers(force=True, forced_run="second")
    assert not billing.bill()
    np.testing.assert_allclose(predictions(project, "next"), 4 * rows.x)


@pytest.mark.slow
@pytest.mark.both_engines
def test_a_half_dropped_staging_table_is_passed_over(project, rows, service, billing):
    project.challenge(next=service)
    project.score()
    for path in Path(project.table(STAGING).location).rglob("*.parquet"):
        path.unlink()
    assert not failed(project.challengers())
    np.testing.assert_allclose(predictions(project, "next"), 2 * rows.x)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["arrow"])
def test_a_challenger_reports_its_reused_rows(project, rows, service):
    member = {"model": service, "reuse": True}
    project.settings["products"]["A"]["ensemble"] = {"members": [member]}
    project.challenge(next=member)
    project.score()
    found = project.challengers().metadata
    assert (found["next/reused_rows"], found["next/asked_rows"]) == (len(rows), 0)

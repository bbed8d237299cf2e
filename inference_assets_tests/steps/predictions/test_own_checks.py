import pandas as pd
import pytest

from inference_assets.errors import ConfigError
from inference_assets_tests.project import failed, feature_rows

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]


@pytest.fixture
def check(project):
    project.settings["layout"]["scenario"] = "none"
    return lambda **conditions: project.settings["products"]["A"].update(checks=conditions)


def test_a_blocking_check_stops_the_result_and_a_warning_does_not(project, check):
    project.write(rows := feature_rows(products="A"))
    high = (project.booster.predict(rows[["x", "y"]]) >= 11).sum()
    check(low="prediction < 11")
    report = project.score()
    assert failed(report) == ["low"] and not project.table("predictions_a").exists
    assert report.blockers[0].description.startswith(f"{high} rows fail low")
    assert report.blockers[0].examples[0].startswith('{"id":')

    check(low={"condition": "prediction < 11", "blocking": False}, sane="prediction > 0")
    assert failed(report := project.predict()) == ["low"] and not report.blockers
    project.assert_predicted(rows)

    check(low="prediction < 11")
    report = project.predict()
    assert (
        report.metadata["outcome"] == "unchanged" and "they stay" in report.blockers[0].description
    )


def test_a_condition_means_the_same_on_both_engines(project, check, registry):
    rows = feature_rows(6, products="A").assign(
        **{"the note": ["it's", "a\\b", "${x}", None, "--;", '"'], "c1": range(6)}
    )
    project.write_parquet(rows.assign(seen=pd.Timestamp("2026-01-01 23:30Z").as_unit("us")))
    project.settings["features"] |= {"keep": ["the note", "c1", "seen"], "timezone": "+08:45"}
    project.settings["quality"]["max_rejected_share"] = 0.5
    pairs = registry.add_function(lambda frame: frame[["x", "y"]].to_numpy() * 0 + [1, 2])
    project.members({"model": pairs, "when": {"id": [0, 1, 2, 3, 4]}})
    failing = {
        "`the note` != 'it''s'": 2,  # a null fails
        "`THE NOTE` is distinct from 'a\\b'": 1,
        "coalesce(`the note`, '') not in ('${x}', '--;', '\"')": 2,
        "prediction[0] = 1 and prediction[1] = 2": 0,
        "hour(seen) = 8 and seen > '2026-01-02 08:10:00'": 0,
        "c1 / 2 != 0.5 and day = date '2026-01-01'": 1,
    }
    check(**{f"c{n}": {"condition": sql, "blocking": False} for n, sql in enumerate(failing)})
    found = [each.metadata.get("failing_rows") for each in project.score().checks]
    assert [count for count in found if count is not None] == list(failing.values())


def test_an_aggregate_is_a_condition_on_all_the_scored_rows(project, check):
    project.write(rows := feature_rows(20, products="A"))
    check(
        enough={"aggregate": "count(*) > 20"},
        varied={"aggregate": "count(distinct half) / count(half) = 0.1 and avg(prediction) > 0"},
    )
    assert failed(project.score()) == ["enough"] and not project.table("predictions_a").exists
    assert project.predict(accept=["enough"]).metadata["outcome"] == "published from staging"
    assert (failed(report := project.predict()), report.blockers) == (["enough"], [])
    project.assert_predicted(rows)


def test_a_condition_that_cannot_run_is_named_before_anything_is_scored(project, check):
    project.write(feature_rows(20, products="A"))
    mistakes = {
        "predction > 0": "'prediction'",
        "prediction + 1": "a condition on one row",
        "count(*) > 5": "aggregate: ",
        "x > 0": "add it to features.keep",
    }
    aggregates = ({"aggregate": sql} for sql in ("prediction > 0", "count(*)"))
    for sql, remedy in [*mistakes.items(), *((each, "on aggregates") for each in aggregates)]:
        check(mine=sql)
        with pytest.raises(ConfigError, match=rf"The check 'mine' cannot be run.*{remedy}"):
            project.score()
    assert not project.table("scratch_staging_a_20260101").exists

    check(mine="cast(half as int) > 0")  # Only the rows show that this one fails.
    with pytest.raises(ConfigError, match="The check 'mine' cannot be run"):
        project.score()
    check(mine="prediction > 0")
    assert project.predict().metadata["outcome"] == "published from staging"


@pytest.mark.parametrize(
    "sql",
    ['half = "low"', "true) or (true", "1 = (select 1)", "true; drop", "half = 'a", "a[i] > 0"],
)
def test_text_that_is_no_plain_condition_is_refused_on_loading(project, check, sql):
    check(mine=sql)
    with pytest.raises(ConfigError, match=r"products.A.checks.mine.condition"):
        _ = project.config

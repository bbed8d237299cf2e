"""What the page of `report` says. How it looks is tested in test_report_in_a_browser.py."""

import datetime as dt
import html
import re

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression

from inference_assets.advice.overview import attention
from inference_assets.advice.overview.chart import Chart
from inference_assets.advice.overview.trends import charted
from inference_assets.steps.gate.moves import drift_of, move_of
from inference_assets.steps.gate.profile import profile_input
from inference_assets.steps.messages import EvaluationRequest
from inference_assets.steps.status import DateStatus
from inference_assets_tests.project import DAY, feature_rows
from inference_assets_tests.registry import train_booster, training_frame

on_arrow = pytest.mark.parametrize("kind", ["arrow"])
DAYS = [DAY + dt.timedelta(number) for number in range(400)]
ODD, FIRST_KEY = "<b>A&", 7_654_321_000


@pytest.fixture
def report(project, command):
    def written(*options):
        project.save()
        output = project.folder / "pages" / "report.html"
        code, _, errors = command("report", "--config", project.path, "--output", output, *options)
        assert code == 0, errors
        return output.read_text(encoding="utf-8")

    project.settings["layout"]["scenario"] = "none"
    return written


def section(page, name):
    """The words of one section."""
    (markup,) = re.findall(rf'(?s)<section id="{name}".*?</section>', page)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


@on_arrow
def test_a_troubled_week_is_told_in_words_and_without_a_key(project, registry, report, command):
    rows = pd.concat(feature_rows(300, DAYS[n], n, [ODD]) for n in range(5))
    rows = rows.assign(id=rows.id + FIRST_KEY, truth=10 + rows.x + 2 * rows.y)
    rows["half"] = rows.half.replace("low", "<i>low")
    rows.loc[rows.day == DAYS[4], "y"] *= 1000
    rows[["id", "day", "truth"]].to_csv(project.folder / "late.csv", index=False)
    project.write(rows.drop(columns="truth"))
    name = project.model.removeprefix("models:/").removesuffix("@champion")
    better = registry.save(mlflow.lightgbm, train_booster(learning_rate=0.4))
    project.settings["products"] = {}
    project.members(project.model, product=ODD)
    project.challenge(ODD, next=f"models:/{name}@next")
    registry.register(better, name, "next")
    project.settings["products"][ODD]["checks"] = {
        "not_him": f"id != {FIRST_KEY + 7} OR day != DATE '{DAYS[1]}'"
    }
    project.settings["labels"] = {
        "source": {"format": "csv", "path": "late.csv"},
        "column": "truth",
    }
    project.settings["quality"] |= {"segments": ["half"], "experiment": str(project.folder)}

    for day in DAYS[:5]:
        if day == DAYS[3]:
            registry.add(train_booster(seed=3), name)
        project.score(day, ODD)
        if day == DAYS[1]:
            project.predict(day, ODD, accept=["not_him"])
    project.challengers(DAYS[3], ODD)
    project.step(EvaluationRequest, DAYS[3], product=ODD)
    reason = "<script>alert(1)</script>"
    about = "--config", project.path, "--date", DAYS[0], "--reason", reason, "--yes"
    assert command("withdraw", *about)[0] == 0
    page = report("--date", DAY, "--to", DAYS[6])

    assert re.findall('<section id="(\\w+)"', page)[0] == "attention"
    sentences = [
        "The newest date, 2026-01-07, is not published.",
        f"of {ODD} for 2026-01-06 to 2026-01-07 are due, but have not been made.",
        "for 2026-01-05 were blocked, because an input was unlike its baseline (inputs_stable)",
        f"for 2026-01-01 were withdrawn. The reason given was “{reason}”.",
        f"The challenger next beats the champion of {ODD}.",
    ]
    places = [section(page, "attention").find(each) for each in sentences]
    assert places == sorted(places) and min(places) > 0, section(page, "attention")
    assert "2026-01-02 were accepted by a person, although a rule was broken (not_him)" in section(
        page, "happened"
    )
    cells = re.findall(r'<td class="([\w ]+)"', page.partition("</table>")[0])
    assert (
        cells
        == ["withdrawn", "accepted", "published", "published changed", "blocked"] + ["missing"] * 2
    )

    scored = rows[rows.day == DAYS[3]]
    given = train_booster(seed=3).predict(scored[["x", "y"]])
    error = np.abs(given - scored.truth).mean()
    figures = f"mean prediction {given.mean():.4g}, mean absolute error {error:.4g}"
    assert f"300 rows on 2026-01-04, {figures}" in section(page, "trends")
    assert f"2026-01-04. {name}: 1 to 3." in section(page, "trends")
    assert "on 2026-01-05, blocked: 'y' has a typical size of" in section(page, "inputs")
    assert "'x'" not in section(page, "inputs")
    assert f"To promote it, move {name} from version 3 to 2." in section(page, "challengers")
    assert "half is <i>low better" in section(page, "challengers")

    assert str(FIRST_KEY // 1000) not in page
    assert not re.search(r"<script|<b>A|<i>|\b(src|href)=|url\(", page)
    # A date's baseline may lie before the range.
    assert "'y' has a typical size of" in section(report("--date", DAYS[4]), "inputs")


@on_arrow
@pytest.mark.slow
@pytest.mark.parametrize(
    ("predict", "title"),
    [("label", "Share of each class"), ("probability", "Mean probability of each class")],
)
def test_a_classifier_shows_its_classes(project, registry, report, predict, title):
    def classes(rows):
        return np.select([rows.x > 0.5, rows.x < -0.5], ["<up>", "down"], "flat")

    model = LogisticRegression().fit(training_frame(), classes(training_frame()))
    project.members({"model": registry.add(model, flavor=mlflow.sklearn), "predict": predict})
    project.write(rows := feature_rows(products="A").assign(truth=classes))
    project.settings["features"]["label"] = "truth"
    project.settings["quality"]["experiment"] = str(project.folder)
    project.score()
    page = report("--date", DAY)

    assert "Nothing needs attention" in section(page, "attention")
    trends = section(page, "trends")
    assert title in trends and all(name in trends for name in ("<up>", "down", "flat"))
    share = (model.predict(rows[["x", "y"]]) == rows.truth).mean()
    assert (f"accuracy {share:.4g}" if predict == "label" else "Log loss (lower is") in trends
    assert "no labels" not in trends


@on_arrow
def test_a_project_that_has_never_run_gets_a_page_and_no_tables(project, report, command):
    assert "No predictions have been published for these" in section(report(), "attention")
    project.settings["start_date"] = "2999-01-01"
    assert "No predictions have been published yet." in section(report(), "attention")
    assert not (project.folder / "warehouse").exists()
    code, _, errors = command("report", "--config", project.path, "--output", project.path / "x")
    assert code == 1 and "Use another --output." in errors


def status(day, product="A", state="published", **fields):
    about = {"is_due": True, "has_predictions": state == "published"} | fields
    return DateStatus(date=DAYS[day], product=product, state=state, **about)


def test_products_with_the_same_trouble_share_a_sentence():
    states = [status(0, f"P{n}", "missing") for n in range(40)]
    states += [status(1, f"P{n}", "failed" if n < 8 else "published") for n in range(39)]
    states += [status(1, "P39", "stale", has_predictions=True)]
    states += [status(2, f"P{n}", "running", is_due=False) for n in range(40)]
    assert [each.text for each in attention.needing_attention(states, [])] == [
        "The predictions of P0, P1, P2, P3, P4 and 3 more for 2026-01-02 could not be made, "
        "because the run failed.",
        "The predictions of P39 for 2026-01-02 are out of date, because the rows behind them have "
        "changed.",
        "The predictions of all 40 products for 2026-01-01 are due, but have not been made.",
    ]
    assert attention.opening(states).endswith("02, is published for 31 of the 40 products.")
    assert attention.opening([status(0), status(0, "B")]).endswith("published for both products.")


def test_a_year_is_charted_on_one_weekday_and_wherever_the_predictions_jumped():
    year = [status(day) for day in range(363)] + [status(d, state="missing") for d in (363, 364)]
    year[100].failed_checks = ["predictions_stable"]
    shown = [DAYS.index(each.date) for each in charted(year)]
    assert shown == sorted([*range(5, 363, 7), 0, 100, 364])
    assert charted(year[:92]) == year[:92]


@pytest.mark.parametrize("values", [[0, 0], [5, None, 5], [-3.2, 1e-3], [5.5e8, 5.6e8], [1e-9, 0]])
def test_every_point_lies_within_its_chart(values):
    chart = Chart("", DAYS[: len(values)], {"": values})
    assert all(chart.TOP <= chart.y(each) <= chart.BOTTOM for each in values if each is not None)
    assert 2 <= len(set(chart.ticks.values())) == len(chart.ticks) <= 6
    assert chart.line(values).count("M") == 1 + values.count(None)


def test_an_input_that_creeps_has_drifted_and_one_that_follows_the_calendar_has_not():
    def profiles(values_on):
        return {DAYS[n]: profile_input(pa.chunked_array([values_on(n)])) for n in range(29)}

    random = np.random.default_rng(0)
    creeping = profiles(lambda n: random.normal(n / 15, 1, 2000))
    now = creeping.pop(DAYS[28])
    assert move_of("x", DAYS[28], now, creeping) is None
    assert drift_of("x", DAYS[28], now, creeping).finding.startswith("'x' has moved from 2026-01-1")
    for values_on in (lambda n: np.full(2000, n % 7), lambda n: random.normal(size=2000)):
        earlier = profiles(values_on)
        assert drift_of("x", DAYS[28], earlier.pop(DAYS[28]), earlier) is None

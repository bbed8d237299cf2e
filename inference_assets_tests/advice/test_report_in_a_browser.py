"""The page of `report` in Chromium. Screenshots are left in the test's temporary folder."""

import pandas as pd
import pytest

from benchmarks.warehouse import grow
from inference_assets.steps.messages import EvaluationRequest
from inference_assets_tests.browser import chromium
from inference_assets_tests.project import DAY, NEXT_DAY, feature_rows
from inference_assets_tests.registry import train_booster

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("kind", ["arrow"])]

ODD = "<img src=x onerror=\"document.title='ran'\">"
PHONE, LAPTOP = 360, 1200
# The labels of the open charts that reach beyond their chart, or are too small to read.
ILLEGIBLE = """[...document.querySelectorAll('details[open] text, #inputs text')].filter(text => {
    const own = text.getBoundingClientRect(), chart = text.closest('svg').getBoundingClientRect()
    return own.left < chart.left - 1 || own.right > chart.right + 1 || own.height < 10
}).map(text => text.textContent)"""
NEWEST_CELL = "document.querySelector('.calendar td:last-child').getBoundingClientRect().right"


def test_the_page_reads_well_with_one_product_and_with_forty(project, registry, command, tmp_path):
    rows = pd.concat([feature_rows(products="A"), feature_rows(300, NEXT_DAY, 1, "A")])
    project.write(rows.assign(half=rows.half.replace("low", ODD)))
    rows[["id", "day"]].assign(truth=10 + rows.x + 2 * rows.y).to_csv(project.folder / "late.csv")
    labels = {"source": {"format": "csv", "path": "late.csv"}, "column": "truth"}
    project.settings |= {"labels": labels, "layout": {"scenario": "none"}}
    project.settings["quality"] |= {"segments": ["half"], "experiment": str(project.folder)}
    better = registry.add(train_booster(learning_rate=0.4))
    for day, rate in (DAY, 0.1), (NEXT_DAY, 0.15):
        project.members(registry.add(train_booster(learning_rate=rate)))
        project.challenge(next=better)
        project.score(day)
        project.challengers(day)
        project.step(EvaluationRequest, day, product="A")

    with chromium(tmp_path / "profile") as browser:
        for products in 1, 40:
            folder = tmp_path / str(products)
            dates, page = grow(project.path, folder, 40, products), folder / "report.html"
            about = "--config", folder / "inference.yaml", "--output", page
            assert command("report", *about, "--date", dates[0], "--to", dates[-1])[0] == 0
            for width in PHONE, LAPTOP:
                browser.open(page, width)
                browser.screenshot(tmp_path / f"{products}-{width}.png")
                assert browser.ask("document.documentElement.scrollWidth <= innerWidth")
                assert browser.ask("document.querySelector('h2').getBoundingClientRect().top") < 200
                assert 0 < browser.ask(NEWEST_CELL) <= width
                assert browser.ask(ILLEGIBLE) == []
                assert browser.ask("document.documentElement.scrollHeight") < 10_000
            cells = browser.ask(
                "[...document.querySelectorAll('.calendar td')].map(e => e.innerText)"
            )
            assert len(cells) == 40 * products and set(cells) == {"✓", "!"}
            assert f"half is {ODD}" in browser.ask("document.body.innerText")
            assert browser.ask("document.querySelectorAll('img, script').length") == 0
            assert browser.ask("performance.getEntriesByType('resource').length") == 0

        last = "document.querySelector('#trends details:last-of-type svg').checkVisibility()"
        assert not browser.ask(last)
        browser.click("#trends details:last-of-type summary")
        assert browser.ask(last)

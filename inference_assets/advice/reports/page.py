"""The comparison as one self-contained HTML page."""

from inference_assets.advice.reports.charts import time_chart, timeline_chart
from inference_assets.advice.reports.comparison import Comparison
from inference_assets.advice.reports.templates import render


def render_page(comparison: Comparison) -> str:
    return render(
        "page.html",
        comparison=comparison,
        plan=comparison.plan,
        time_chart=time_chart(comparison),
        timelines={product: timeline_chart(comparison, product) for product in comparison.products},
    )

import pytest

from inference_assets.steps.messages import EvaluationRequest


@pytest.fixture
def evaluate(project):
    """Give the project late labels, in the column `truth`, and evaluate a product with them."""
    project.settings["layout"]["scenario"] = "none"
    project.settings["labels"] = {
        "source": {"format": "csv", "path": "late.csv"},
        "column": "truth",
    }

    def evaluated(labels, product="A"):
        labels.to_csv(project.folder / "late.csv", index=False)
        return project.step(EvaluationRequest, product=product)

    return evaluated

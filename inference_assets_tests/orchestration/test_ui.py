"""What Dagster's UI shows of an Arrow project: its graph, its metadata and its stale dates."""

import lightgbm as lgb
import mlflow
import numpy as np
import pytest
from dagster import AssetKey, FloatMetadataValue, IntMetadataValue
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from inference_assets import definitions_for
from inference_assets.orchestration.graph import build_definitions, command_definitions
from inference_assets.orchestration.history import dagster_home, open_history
from inference_assets.orchestration.redaction import redact_history
from inference_assets_tests.project import DAY, NEXT_DAY, feature_rows
from inference_assets_tests.traces import files_with


@pytest.fixture
def kind():
    return "arrow"


@pytest.fixture
def instance(project):
    with open_history(project.config) as instance:
        yield instance


def predictions_metadata(result):
    events = result.get_asset_materialization_events()
    (made,) = (each for each in events if each.asset_key == AssetKey("predictions_a"))
    return made.materialization.metadata


def plots(metadata):
    """The UI plots each number, in order of name."""
    numbers = FloatMetadataValue | IntMetadataValue
    return {key: item.value for key, item in sorted(metadata.items()) if isinstance(item, numbers)}


def test_the_graph_has_only_what_the_daily_job_makes_and_compare_is_a_command(project):
    project.challenge(next=project.model)
    project.save()
    for definitions in (build_definitions(project.config), definitions_for(project.path)):
        daily = definitions.resolve_job_def("daily").asset_layer.executable_asset_keys
        assert definitions.resolve_asset_graph().materializable_asset_keys == set(daily)
    job = command_definitions(project.config).resolve_implicit_global_asset_job_def()
    assert AssetKey("compare") in job.asset_layer.executable_asset_keys


def test_the_rows_mean_and_quantiles_come_first_and_outlast_a_rerun(project, run_job):
    project.write(feature_rows(2000, products="A"))
    first = predictions_metadata(run_job())
    leading = ["dagster/partition_row_count", "prediction_mean"]
    leading += ["prediction_p05", "prediction_p50", "prediction_p95"]
    assert list(first)[:5] == leading
    assert list(plots(first)) == [*leading, "rejected_rows", "seconds"]
    predicted = project.read("predictions_a").prediction
    rows, mean, *quantiles = (first[key].value for key in leading)
    assert (rows, mean) == (2000, pytest.approx(predicted.mean(), rel=1e-3))
    # The stored percentiles lie half a percent to either side of each.
    low, high = (np.quantile(predicted, np.add([0.05, 0.5, 0.95], by)) for by in (-0.01, 0.01))
    assert (low - 0.01 <= quantiles).all() and (quantiles <= high + 0.01).all()
    assert first["details"].value["models_on_kernel"] == 1

    again = predictions_metadata(run_job())
    assert (again["outcome"].value, plots(again)) == ("unchanged", plots(first))


def test_a_few_rows_have_no_mean_which_would_be_their_own_value(project):
    project.write(feature_rows(1, products="A"))
    assert not [key for key in project.score().metadata if key.startswith("prediction")]


@pytest.mark.parametrize("predict", ["probability", "label"])
def test_a_classifier_shows_each_class(project, registry, run_job, predict):
    project.write(rows := feature_rows(products="A"))
    inputs, classes = rows[["x", "y"]], ["high", "low", "mid"]
    tiers = np.array(["low", "mid", "high"])[np.searchsorted([-0.5, 0.5], rows.x)]
    model = lgb.LGBMClassifier(n_estimators=4, verbose=-1).fit(inputs, tiers)
    uri = registry.add(model, flavor=mlflow.sklearn, serialization_format="cloudpickle")
    project.members({"model": uri, "predict": predict})
    metadata = plots(predictions_metadata(run_job()))
    if predict == "label":
        found = [metadata[f"prediction_share_{name}"] for name in classes]
        expected = [np.mean(model.predict(inputs) == name) for name in classes]
    else:
        found = [metadata[f"prediction.{name}_mean"] for name in classes]
        expected = model.predict_proba(inputs).mean(axis=0)
    assert found == pytest.approx(expected, rel=1e-3)
    redact_history(home := dagster_home(project.config))  # A label might be a person's.
    assert not files_with(["prediction_share_"], home)


def test_a_rewritten_dates_predictions_are_stale_until_they_have_its_rows(
    project, instance, run_job
):
    def statuses():
        """As the UI works them out."""
        graph = build_definitions(project.config).resolve_asset_graph()
        resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
        key = AssetKey("predictions_a")
        return [resolver.get_status(key, str(date)).value for date in (DAY, NEXT_DAY)]

    def observed_warnings():
        run = run_job("source", job="observe", date=None).run_id
        return [entry.user_message for entry in instance.all_logs(run) if entry.level == 30]

    for date in (DAY, NEXT_DAY):
        project.write_parquet(feature_rows(20, date, products="A"), str(date))
        assert run_job(date=str(date)).success
    assert (observed_warnings(), statuses()) == ([], ["FRESH", "FRESH"])

    project.write_parquet(feature_rows(20, DAY, seed=1, products="A"), str(DAY))
    (warning,) = observed_warnings()
    assert warning.startswith(f"The rows of {DAY} have changed")
    assert statuses() == ["STALE", "FRESH"]
    assert run_job("predictions_a").success  # These are still of the rows that `features` pinned.
    assert statuses() == ["STALE", "FRESH"]
    assert run_job().success
    assert (observed_warnings(), statuses()) == ([], ["FRESH", "FRESH"])

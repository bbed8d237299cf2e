"""The sample's rows and models. A user's own config has neither."""

from pathlib import Path

import dagster as dg

from inference_assets.config.schema import Sample
from inference_assets.digest import digest
from inference_assets.errors import first_line
from inference_assets.orchestration.daily import run_date
from inference_assets.orchestration.project import Project
from inference_assets.sample.rows import write_rows

SAMPLE_ROWS = "sample_rows"
SAMPLE_MODELS = "sample_models"


def sample_assets(project: Project, sample: Sample) -> list[dg.AssetsDefinition]:
    folder = Path(str(project.config.features.source.path))

    @project.asset(
        SAMPLE_ROWS,
        group="sample",
        kinds={"parquet"},
        description="Made-up items, one per row, in four product lines of which D has 80%.",
    )
    def rows(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
        day = write_rows(folder, run_date(context), sample.rows)
        return dg.MaterializeResult(
            metadata={"path": str(day), "dagster/partition_row_count": sample.rows},
            data_version=dg.DataVersion(digest(context.partition_key, sample.rows)),
        )

    @project.asset(
        SAMPLE_MODELS,
        after=[SAMPLE_ROWS],
        group="sample",
        kinds={"mlflow", "lightgbm"},
        description="One registered model with the alias champion, trained once for all dates.",
    )
    def models(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
        # Here, so that loading the definitions does not import MLflow.
        from inference_assets.models.registry.stores import using

        try:
            from inference_assets.sample.models import model_names, register_models
        except OSError as error:  # LightGBM's wheel does not bring the OpenMP that it links to.
            raise dg.Failure(
                f"LightGBM cannot be loaded: {first_line(error)}. Install OpenMP, with "
                "`apt install libgomp1` or `brew install libomp`."
            ) from error

        def log_progress(done: int, total: int) -> None:
            context.log.info(f"Training model {done + 1} of {total}")

        with using(project.config.mlflow):
            trained = register_models(sample.models, folder.parent / "models", log_progress)
        names = model_names(sample.models)
        return dg.MaterializeResult(
            metadata={"models": len(names), "trained": trained},
            data_version=dg.DataVersion(digest(names)),
        )

    return [rows, models]

"""For a `defs.yaml` in a `dg` project."""

import dagster as dg
from pydantic import Field

from inference_assets.config.loading import CONFIG_NAME
from inference_assets.orchestration.graph import definitions_for


class InferenceComponent(dg.Component, dg.Model, dg.Resolvable):
    """Score a table with MLflow models, as an inference.yaml says."""

    config: str = Field(CONFIG_NAME, description="The config's path, from this defs.yaml.")
    key_prefix: str | None = Field(None, description="Starts every asset key and name.")
    deps: list[str] = Field([], description="The keys, as in a/b, of the assets above `features`.")

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return definitions_for(context.path / self.config, self.key_prefix, self.deps)

"""What Dagster loads: the assets of the config named by INFERENCE_CONFIG, or in this folder."""

from inference_assets.orchestration.graph import load_definitions

defs = load_definitions()

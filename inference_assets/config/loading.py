"""Find and read `inference.yaml`."""

import os
from pathlib import Path

import yaml
from pydantic import ValidationError

from inference_assets.config.document import TooLarge, parse
from inference_assets.config.java import has_java
from inference_assets.config.limits import MOST_CONFIG_BYTES
from inference_assets.config.mistakes import describe_mistakes
from inference_assets.config.schema import Config
from inference_assets.config.variables import with_variables
from inference_assets.errors import ConfigError

CONFIG_VARIABLE = "INFERENCE_CONFIG"
CONFIG_NAME = "inference.yaml"


def find_config(given: Path | None = None) -> Path:
    path = Path(given or os.environ.get(CONFIG_VARIABLE) or CONFIG_NAME).absolute()
    if not path.is_file():
        raise ConfigError(
            f"There is no config file at {path}. Name one with --config or {CONFIG_VARIABLE}, "
            "write one with `inference-assets init SOURCE`, or run `inference-assets demo` in an "
            "empty folder for a sample."
        )
    return path


def load_config(given: Path | None = None, **overrides: object) -> Config:
    path = find_config(given)
    if path.stat().st_size > MOST_CONFIG_BYTES:
        raise ConfigError(
            f"{path} is over the limit of {MOST_CONFIG_BYTES:,} bytes. Check that it is the "
            "config, and match models with `*` instead of listing them."
        )
    try:
        with path.open("rb") as file:
            written = parse(file) or {}
        if isinstance(document := with_variables(written), dict):
            document |= {key: value for key, value in overrides.items() if value is not None}
            # The sample must work on any machine. A user's own config never changes its engine.
            if document.get("sample") and "compute" not in document and not has_java():
                document |= {"compute": {"kind": "arrow"}, "layout": {"scenario": "none"}}
        return Config.model_validate(document, context={"folder": path.parent})
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error}. Check its permissions.") from error
    except TooLarge as error:
        raise ConfigError(f"{path} is too large. {error}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise ConfigError(
            f"{path} is not valid YAML:\n{error}\nMend it there. Indent with spaces, and quote a "
            "value that holds any of { } * @ or a colon."
        ) from error
    except ValidationError as error:
        raise ConfigError(f"{path} needs mending:\n{describe_mistakes(error)}") from error

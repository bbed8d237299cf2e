"""One entry under `products`."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field, field_validator

from inference_assets.config.conditions import Condition
from inference_assets.config.ensemble import EnsembleConfig
from inference_assets.config.quality import ProductQuality
from inference_assets.config.replacing import Challenger
from inference_assets.config.scoring import Scoring
from inference_assets.config.section import Section, Text
from inference_assets.config.what_if import WrittenWhatIf

CHAMPION = "champion"


def _check_name(name: str) -> str:
    if not re.fullmatch("[A-Za-z0-9_]+", name):
        raise ValueError(f"{name!r} cannot be a name. Use only letters, digits and _.")
    return name


Name = Annotated[str, AfterValidator(_check_name)]


class Explain(Section):
    top: int = Field(default=3, ge=1, le=100)


class Product(Section):
    ensemble: EnsembleConfig
    challengers: dict[Name, Challenger] = {}
    explain: Explain | None = None
    what_if: WrittenWhatIf | None = None
    checks: dict[Name, Condition] = {}
    quality: ProductQuality = ProductQuality()
    scoring: Scoring = Scoring()
    cluster: Text | None = None
    name: Text | None = None
    label: Text | None = None

    def declared(self, challenger: str | None = None) -> Challenger:
        return self.ensemble if challenger is None else self.challengers[challenger]

    @field_validator("challengers")
    @classmethod
    def _check_names(cls, challengers: dict[str, Challenger]) -> dict[str, Challenger]:
        if len({CHAMPION, "dagster", *map(str.lower, challengers)}) < len(challengers) + 2:
            raise ValueError("one is called champion or dagster, or two differ in case. Rename it.")
        return challengers

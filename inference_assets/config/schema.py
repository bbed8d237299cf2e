"""Every key of `inference.yaml`. docs/reference/config.md describes them."""

import datetime as dt
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    Discriminator,
    Field,
    PositiveInt,
    Tag,
    ValidationInfo,
    field_validator,
    model_validator,
)

from inference_assets.config.arrow import Arrow, beyond_arrow
from inference_assets.config.automation import Automation
from inference_assets.config.clusters import Cluster
from inference_assets.config.column_names import ColumnNames
from inference_assets.config.compute import Compute, Local, kind_of
from inference_assets.config.features import (
    CHALLENGER,
    PREDICTION_STD,
    REASONS,
    WHAT_IF,
    Features,
    Source,
)
from inference_assets.config.labels import Labels
from inference_assets.config.product import Product
from inference_assets.config.quality import Level, Quality, why_not_adjustable
from inference_assets.config.section import AliasedSection, Location, Section, Text, beside_config
from inference_assets.errors import ConfigError, did_you_mean, some_of

Scenario = Literal["partitioned", "partitioned_salted", "liquid", "liquid_salted"]
Salt = Literal["balanced", "proportional"]
SCENARIOS: tuple[Scenario, ...] = get_args(Scenario)
_CRON_WORDS = {"@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}


class CatalogSchema(AliasedSection):
    name: Text = Field(alias="schema")


class Mlflow(Section):
    tracking_uri: Text | None = None
    registry_uri: Text | None = None

    @field_validator("tracking_uri", "registry_uri")
    @classmethod
    def _anchor_sqlite(cls, uri: str, info: ValidationInfo) -> str:
        path = uri.removeprefix("sqlite:///")
        return uri if path == uri else f"sqlite:///{beside_config(path, info)}"


class ProportionalSalt(Section):
    min_buckets: PositiveInt = 10
    max_buckets: PositiveInt = 1160
    partitions: PositiveInt = 1200
    seed: int = 42

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.min_buckets > self.max_buckets:
            raise ValueError("min_buckets is above max_buckets. Lower it.")
        return self


class LayoutSettings(Section):
    scenario: Literal[Scenario, "none"] = "liquid_salted"
    salt: Salt = "balanced"
    max_rows_per_file: PositiveInt = 1_000_000
    proportional: ProportionalSalt = ProportionalSalt()
    optimize: bool = False
    spread: bool = True

    @property
    def is_clustered(self) -> bool:
        return self.scenario.startswith("liquid")

    @property
    def is_salted(self) -> bool:
        return self.scenario.endswith("_salted")


class Sample(Section):
    rows: int = Field(ge=1000)
    models: PositiveInt


def slug(name: str) -> str:
    return re.sub("[^a-z0-9]", "_", name.lower())


class Config(Section):
    storage: Annotated[
        Annotated[Location, Tag("<folder>")] | Annotated[CatalogSchema, Tag("<catalog>")],
        Discriminator(lambda given: "<folder>" if isinstance(given, str) else "<catalog>"),
    ]
    start_date: dt.date
    # A cron expression. Without one, every day is a date.
    dates: Text | None = None
    key_prefix: tuple[str, ...] = ()
    mlflow: Mlflow = Mlflow()
    features: Features
    labels: Labels | None = None
    layout: LayoutSettings = LayoutSettings()
    compute: Compute = Local()
    quality: Quality = Quality()
    clusters: dict[Text, Cluster] = {}
    products: dict[Text, Product]
    automation: Automation = Automation()
    state_dir: Location = Field(default=".inference", validate_default=True)
    sample: Sample | None = None

    def scoped(self, name: str) -> str:
        """Dagster's name for a step, job, trigger or resource of this config."""
        return "__".join([*self.key_prefix, name]).replace("-", "_")

    @property
    def sources(self) -> dict[str, Source]:
        """By their section."""
        labels = {"labels": self.labels.source} if self.labels else {}
        return {"features": self.features.source, **labels}

    @property
    def inputs(self) -> dict[str, Source]:
        """Return every source and each of its named tables, by their keys in the config."""
        found = (source.with_tables(f"{name}.source") for name, source in self.sources.items())
        return {key: source for each in found for key, source in each.items()}

    @property
    def label_columns(self) -> dict[str, str]:
        """For each product that late labels evaluate."""
        column = self.labels.column if self.labels else {}
        return column if isinstance(column, dict) else dict.fromkeys(self.products, column)

    def one_product(self, name: str | None) -> str:
        """Without a name, the only one."""
        if name is None and len(self.products) > 1:
            raise ConfigError(
                f"Choose one of {some_of(self.products)} with --product, or `product`."
            )
        if name is not None and name not in self.products:
            remedy = did_you_mean(name, self.products) or f" Use {some_of(self.products)}."
            raise ConfigError(f"The config has no product {name!r}.{remedy}")
        return name or next(iter(self.products))

    def suffix(self, product: str) -> str:
        """The product as it appears in the names of tables and assets."""
        return slug(self.products[product].name or product)

    def product_value(self, product: str) -> str | None:
        """What the product column holds for a product, or None if there is no such column."""
        return product if self.features.product_column else None

    def for_product(self, product: str) -> Self:
        """With the product's own `label` and `quality` in the place of the config's."""
        own = self.products[product]
        features = self.features.model_copy(update={"label": own.label or self.features.label})
        quality = self.quality.overridden_by(own.quality)
        return self.model_copy(update={"features": features, "quality": quality})

    def segments(self, product: str) -> tuple[str, ...]:
        """The columns by which the product's evaluation is broken down."""
        own = self.products[product].quality.segments
        return self.quality.segments if own is None else own

    @property
    def own_checks(self) -> set[str]:
        return {name for product in self.products.values() for name in product.checks}

    def check_levels(self, product: str | None = None) -> dict[str, Level]:
        """An asset that all the products share takes the strictest of their levels."""
        if product is not None:
            return self.quality.checks | self.products[product].quality.checks
        each, order = list(map(self.check_levels, self.products)), ["off", None, "warn", "block"]
        names = {name for levels in each for name in levels}
        strictest = {n: max((levels.get(n) for levels in each), key=order.index) for n in names}
        return {name: level for name, level in strictest.items() if level}

    def cluster_of(self, product: str) -> Cluster | None:
        name = self.products[product].cluster
        return None if name is None else self.clusters[name]

    @property
    def engine(self) -> Literal["arrow", "spark"]:
        return "arrow" if isinstance(self.compute, Arrow) else "spark"

    @field_validator("key_prefix", mode="before")
    @classmethod
    def _split_the_prefix(cls, given: Any) -> Any:
        parts = given.split("/") if isinstance(given, str) else given
        if not isinstance(parts, Sequence) or not all(
            re.fullmatch("[A-Za-z0-9_-]+" if place else "[A-Za-z_][A-Za-z0-9_-]*", str(part))
            for place, part in enumerate(parts)
        ):
            raise ValueError(
                f"{given!r} cannot start a key. Use a letter, and then letters, digits, _ and -."
            )
        return parts

    @field_validator("dates")
    @classmethod
    def _keep_only_the_days(cls, cron: str) -> str:
        fields = _CRON_WORDS.get(cron, cron).split()
        if len(fields) != 5 or not all(map(str.isdecimal, fields[:2])):
            raise ValueError(
                f"{cron!r} is no cron expression with one tick a day at most. Write one such as "
                '"0 0 * * MON" for Mondays, or "0 0 1 * *" for the first of each month.'
            )
        return " ".join(["0", "0", *fields[2:]])

    @model_validator(mode="before")
    @classmethod
    def _lay_nothing_out_on_arrow(cls, given: Any) -> Any:
        """One machine hands each batch to whichever core is free."""
        if not isinstance(given, dict) or kind_of(given.get("compute")) != "arrow":
            return given
        if isinstance(layout := given.get("layout") or {}, dict) and not layout.get("scenario"):
            return given | {"layout": layout | {"scenario": "none"}}
        return given

    @model_validator(mode="after")
    def _check_what_only_spark_can_do(self) -> Self:
        if not isinstance(self.compute, Arrow):
            return self
        lines = [line for key, each in self.inputs.items() for line in beyond_arrow(each, key)]
        lines += [] if isinstance(self.storage, str) else ["storage.schema"]
        lines += [f"layout.scenario: {name}" for name in [self.layout.scenario] if name != "none"]
        if lines:
            raise ValueError(
                f"{' and '.join(f'`{line}`' for line in lines)} cannot go with `compute.kind: "
                "arrow`, which reads Delta, Parquet, CSV or JSON from a path, and lays nothing "
                "out. Change that, or write `compute: {kind: local}` to run on Spark."
            )
        return self

    @model_validator(mode="after")
    def _check_source_is_never_written(self) -> Self:
        storage = self.storage
        root = f"{storage.rstrip('/')}/" if isinstance(storage, str) else f"{storage.name}."
        ours = [f"features_{scenario}" for scenario in SCENARIOS]
        if self.features.source.format != "delta" and not self.features.source.table:
            ours.append("features")
        for source in self.features.source.with_tables("source").values():
            place = source.path or source.table or ""
            if place.casefold() in [f"{root}{name}".casefold() for name in ours]:
                raise ValueError(f"a run writes to {place}, your source. Choose another `storage`.")
        return self

    @model_validator(mode="after")
    def _check_levels(self) -> Self:
        if reason := why_not_adjustable(self.quality.checks, self.own_checks):
            raise ValueError(f"quality.checks: {reason}")
        for name, product in self.products.items():
            if reason := why_not_adjustable(product.quality.checks, product.checks):
                raise ValueError(f"products.{name}.quality.checks: {reason}")
        return self

    @model_validator(mode="after")
    def _check_segments(self) -> Self:
        features = self.features
        roles, key = (
            ColumnNames([*features.slice_columns, features.date]),
            ColumnNames(features.key),
        )
        own = {f"products.{name}.quality": self.segments(name) for name in self.products}
        for place, names in [("quality", self.quality.segments), *own.items()]:
            if len(set(map(str.casefold, names))) < len(names):
                raise ValueError(f"{place}.segments names a column twice. Remove one.")
            if keys := [name for name in names if name in key and name not in roles]:
                raise ValueError(
                    f"{place}.segments: {keys[0]!r} is in features.key, and an evaluation holds no "
                    "key. Use a column that groups many keys."
                )
        return self

    @model_validator(mode="after")
    def _check_products(self) -> Self:
        if not self.products:
            raise ValueError("products is empty. Add a product with an ensemble.")
        owners: dict[str, str] = {}
        for name, product in self.products.items():
            if (owner := owners.setdefault(self.suffix(name), name)) != name:
                raise ValueError(
                    f"products {owner!r} and {name!r} would share the table "
                    f"predictions_{self.suffix(name)}. Give one of them another `name`."
                )
            if product.cluster is not None and product.cluster not in self.clusters:
                remedy = did_you_mean(product.cluster, self.clusters) or " Declare it there."
                raise ValueError(
                    f"products.{name}.cluster: {product.cluster!r} is not under clusters.{remedy}"
                )
            for challenger in (key for key, each in product.challengers.items() if each.std):
                raise ValueError(
                    f"products.{name}.challengers.{challenger}.std: only the champion's "
                    "predictions get a standard deviation. Remove it here."
                )
            added = {
                CHALLENGER: product.challengers,
                PREDICTION_STD: product.ensemble.std,
                REASONS: product.explain,
                WHAT_IF: product.what_if,
            }
            for column in self.features.output_columns:
                if added.get(column.casefold()):
                    raise ValueError(
                        f"the tables of {name!r} have their own column {column!r}. Rename it in a "
                        "SQL source."
                    )
        for name in self.label_columns.keys() - self.products.keys():
            remedy = did_you_mean(name, self.products) or " Remove it."
            raise ValueError(f"labels.column: {name!r} is not under products.{remedy}")
        if len({slug(name) for name in self.clusters}) < len(self.clusters):
            raise ValueError("two clusters differ only in case or punctuation. Rename one.")
        return self

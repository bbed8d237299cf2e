"""The `features` section: where the rows come from, and what their columns mean."""

import re
from typing import Any, Self
from zoneinfo import available_timezones

from pydantic import Field, field_validator, model_validator

from inference_assets.config.section import AliasedSection, Location, Names, Section, Text
from inference_assets.errors import did_you_mean

# Columns that the product adds to its output tables.
PREDICTION = "prediction"
PREDICTION_STD = "prediction_std"
ENSEMBLE_ID = "ensemble_id"
REASON = "reason"
ATTEMPT_ID = "attempt_id"
REASONS = "reasons"
WHAT_IF = "what_if"
CHALLENGER = "challenger"

FILE_FORMATS = ("delta", "parquet", "csv", "json", "orc", "images", "tfrecord")


class Source(AliasedSection):
    format: Text | None = None
    path: Location | None = None
    options: dict[str, str] = {}
    # An option's name -> the environment variable that holds its value.
    options_from_env: dict[Text, Text] = {}
    packages: Names = ()
    ddl: Text | None = Field(default=None, alias="schema")
    table: Text | None = None
    sql: Location | None = None
    dates_sql: Location | None = None
    # What `sql` and `dates_sql` read, by the names that they use.
    tables: dict[Text, "Source"] = {}

    def with_tables(self, key: str) -> dict[str, "Source"]:
        """Return this source and its named tables, by their keys in the config."""
        return {key: self, **{f"{key}.tables.{name}": each for name, each in self.tables.items()}}

    @field_validator("tables")
    @classmethod
    def _check_tables(cls, tables: dict[str, "Source"]) -> dict[str, "Source"]:
        for name, table in tables.items():
            if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
                raise ValueError(f"{name!r} is no name for SQL. Use only letters, digits and _.")
            if table.sql:
                raise ValueError(f"{name} cannot be a query. Put it in a WITH of the main one.")
            if table.packages:
                raise ValueError(f"{name} cannot have packages. Put them beside `sql`.")
        if len(set(map(str.lower, tables))) < len(tables):
            raise ValueError("two names differ only in case, which SQL ignores. Rename one.")
        return tables

    @field_validator("format")
    @classmethod
    def _fold_builtin_formats(cls, name: str) -> str:
        return name if "." in name else name.lower()

    @field_validator("packages")
    @classmethod
    def _check_coordinates(cls, packages: tuple[str, ...]) -> tuple[str, ...]:
        for package in packages:
            if not re.fullmatch(r"[\w.-]+:[\w.-]+:[\w.+-]+", package):
                raise ValueError(
                    f"{package!r} is not a Maven coordinate. Write group:artifact:version, such "
                    "as org.postgresql:postgresql:42.7.4."
                )
        return packages

    @field_validator("options_from_env")
    @classmethod
    def _check_variables(cls, variables: dict[str, str]) -> dict[str, str]:
        for option, variable in variables.items():
            if not variable.isidentifier():  # not shown, since it may be the secret itself
                raise ValueError(f"{option} takes a variable's bare name, such as DB_PASSWORD.")
        return variables

    @model_validator(mode="after")
    def _check_one_kind(self) -> Self:
        has_options = bool(self.options or self.options_from_env)
        if sum(kind is not None for kind in (self.format, self.table, self.sql)) != 1:
            raise ValueError("give exactly one of format (with path), table or sql.")
        if self.dates_sql and not self.sql:
            raise ValueError("dates_sql goes with sql; other sources list their own. Remove it.")
        if self.tables and not self.sql:
            raise ValueError("tables goes with sql, whose query reads them. Remove it.")
        if self.format is None and (self.path or has_options or self.ddl):
            raise ValueError("path, options and schema go with format. Remove them.")
        if self.format in FILE_FORMATS and self.path is None:
            raise ValueError(f"format {self.format} needs a path. Add one.")
        if self.format == "delta" and (has_options or self.ddl):
            raise ValueError("a Delta table takes no options or schema. Remove them.")
        if self.format == "images" and (has_options or self.ddl):
            raise ValueError("a folder of images takes no options or schema. Remove them.")
        return self

    @model_validator(mode="after")
    def _check_our_own_options(self) -> Self:
        if self.format == "tfrecord" and (
            self.options_from_env or self.options not in ({}, {"compression": "gzip"})
        ):
            raise ValueError("tfrecord's only option is `compression: gzip`. Remove the others.")
        if self.format == "csv" and self.options.get("decimal", ".") not in (",", "."):
            raise ValueError('options.decimal is the decimal mark. Write "," or ".", in quotes.')
        for name, pattern in self.options.items():
            if name.casefold() == "totalrow" and pattern not in ("skip", "keep"):
                raise ValueError(f"options.{name} is for a closing Total row. Write skip or keep.")
            is_pattern = name.casefold() in ("dateformat", "timestampformat")
            if is_pattern and {"d", "m"} <= set(pattern) and not {"M", "L"} & set(pattern):
                raise ValueError(
                    f"options.{name} has no month, so every date would be in January. Write the "
                    "month as MM; mm is minutes."
                )
        return self


class Features(Section):
    source: Source
    key: Names
    product_column: Text | None = None
    split_column: Text | None = None
    date_column: Text | None = None
    keep: Names = ()
    label: Text | None = None
    timezone: Text | None = None

    @field_validator("timezone")
    @classmethod
    def _check_zone(cls, name: str) -> str:
        if not re.fullmatch(r"[+-](0\d|1[0-7]):[0-5]\d", name) and name not in (
            zones := available_timezones()
        ):
            raise ValueError(
                f"{name!r} is no time zone.{did_you_mean(name, zones)} Write one such as "
                'Asia/Tokyo, UTC or "+09:00".'
            )
        return name

    @property
    def date(self) -> str:
        """The date column of every table written."""
        return self.date_column or "RunDate"

    @property
    def slice_columns(self) -> list[str]:
        return [name for name in (self.product_column, self.split_column) if name]

    @property
    def identity(self) -> list[str]:
        """The columns that tell a date's rows apart."""
        return list(dict.fromkeys([*self.key, *self.slice_columns]))

    @property
    def output_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.identity, self.date, *self.keep]))

    @model_validator(mode="before")
    @classmethod
    def _key_images_by_path(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("key") is not None:
            return given
        source = given.get("source")
        name = source.get("format") if isinstance(source, dict) else getattr(source, "format", None)
        return given | {"key": "path"} if str(name).lower() == "images" else given

    @model_validator(mode="after")
    def _check_key(self) -> Self:
        if not self.key:
            raise ValueError("key is empty. Name the columns that identify a row.")
        return self

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        roles = [name.casefold() for name in (*self.slice_columns, self.date)]
        if len(set(roles)) < len(roles):
            raise ValueError("the product, split and date columns must differ. Remove one.")
        if any("`" in name for name in roles):  # a filter on such a partition column finds no rows
            raise ValueError(
                "Delta cannot partition by a column with ` in its name. Rename it in a SQL source."
            )
        for name in self.output_columns:
            if name.casefold() in (PREDICTION, ENSEMBLE_ID, REASON, ATTEMPT_ID):
                raise ValueError(
                    f"the output tables have their own column {name!r}. Rename it in a SQL source."
                )
        return self


class KeylessFeatures(Features):
    """What `score` reads. Its output keeps the order of the rows, so nothing identifies them."""

    key: Names = ()

    @model_validator(mode="after")
    def _check_key(self) -> Self:
        return self

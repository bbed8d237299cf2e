"""The `ensembles` table: one row for each model pinned for a date and product."""

import datetime as dt
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace as Row
from typing import NamedTuple

import pyarrow as pa

from inference_assets.config.ensemble import Member
from inference_assets.config.params import with_params
from inference_assets.engine.table import Table
from inference_assets.lake.small_table import Filter, SmallTable
from inference_assets.models.registry.manifest import Manifest, PinnedModel

# A release refuses the pins of a newer format, and reads those of all the earlier ones.
_FORMAT_VERSION = 6
# The format of a pin with neither `params` nor `reuse`, which the release before can still read.
_FORMAT_WITHOUT_PARAMS = 5
_SCHEMA = pa.schema(
    {
        "run_date": pa.date32(),
        "product": pa.string(),
        "ensemble_id": pa.string(),
        "model_name": pa.string(),
        "model_version": pa.string(),
        "model_uri": pa.string(),
        "weight": pa.float64(),
        "condition": pa.string(),
        "inputs": pa.list_(pa.string()),
        "combine": pa.string(),
        "position": pa.int32(),
        "content_id": pa.string(),
        "config_id": pa.string(),
        "pin": pa.int32(),
        "pinned_at": pa.timestamp("us", "UTC"),
        "format_version": pa.int32(),
        # A table that holds only pins of earlier formats may lack the columns below.
        **dict.fromkeys(("image", "input_map", "predict", "output", "caseless"), pa.string()),
        "otherwise": pa.bool_(),
        **dict.fromkeys(("challenger", "rolled_back_from", "members", "params"), pa.string()),
        "reuse": pa.bool_(),
    }
)


class Owner(NamedTuple):
    product: str
    # None for the champion.
    challenger: str | None = None


@dataclass(frozen=True)
class Pin:
    manifest: Manifest
    config_id: str
    # Counts up for a date and owner. Old pins stay, since predictions may still name them.
    number: int
    # For a rollback, the id of the ensemble that it took out of force.
    rolled_back_from: str | None = None
    # The config's members at the time. Some stored pins lack them.
    members: tuple[Member, ...] | None = None


def pins_on(table: Table, date: dt.date) -> dict[Owner, list[Pin]]:
    """Return each owner's pins, oldest first. The last is in force."""
    groups = defaultdict[tuple[int, dt.datetime, Owner], list[Row]](list)
    for each in SmallTable(table, _FORMAT_VERSION).read([("run_date", "=", date)]):
        row = Row(**dict.fromkeys(_SCHEMA.names) | each)
        groups[row.pin, row.pinned_at, Owner(row.product, row.challenger)].append(row)
    pins: dict[Owner, list[Pin]] = {}
    for key in sorted(groups, key=lambda key: key[:2]):
        pins.setdefault(key[2], []).append(_pin_of(groups[key]))
    return pins


def pinned_dates(table: Table, **values: str) -> list[dt.date]:
    """List the dates of the pins with these values in their columns, oldest first."""
    if table.is_blank:
        return []
    rows = table.read()
    for name, text in values.items():
        rows = rows.where_text_equals(name, text)
    return sorted(dt.date.fromisoformat(str(day)) for day in rows.distinct_texts("run_date", 10**6))


def champions_over_time(table: Table, product: str) -> list[tuple[dt.date, dt.datetime, str]]:
    """List the date, the time and the ensemble's id of each of a product's pins, oldest first."""
    rows = SmallTable(table, _FORMAT_VERSION).read([("product", "=", product)])
    own = (row for row in rows if not row.get("challenger"))
    return sorted({(row["run_date"], row["pinned_at"], row["ensemble_id"]) for row in own})


def pinned_versions(table: Table, dates: Mapping[str, dt.date]) -> dict[str, dict[str, str]]:
    """Give each ensemble's versions by model, from its id and a date that it was pinned for."""
    of_a_model = ["model_name", "model_version", "model_uri", "params"]
    columns = ["ensemble_id", *of_a_model, "format_version"]
    filters: list[Filter] = [("run_date", "in", [*{*dates.values()}])]
    filters += [("ensemble_id", "in", [*dates])]
    found = defaultdict[str, dict[str, set[str]]](lambda: defaultdict(set))
    for row in SmallTable(table, _FORMAT_VERSION).read(filters, columns):
        version, params = row["model_version"] or row["model_uri"], row["params"] or "{}"
        found[row["ensemble_id"]][row["model_name"]].add(with_params(version, json.loads(params)))
    return {
        ensemble: {name: ", ".join(sorted(versions)) for name, versions in models.items()}
        for ensemble, models in found.items()
    }


def add_pins(table: Table, date: dt.date, pins: Mapping[Owner, Pin]) -> None:
    """Append the pins in one commit."""
    records = [record for owner, pin in pins.items() for record in _records(date, owner, pin)]
    SmallTable(table, _FORMAT_VERSION).append(pa.Table.from_pylist(records, _SCHEMA), ["run_date"])


def _pin_of(rows: Sequence[Row]) -> Pin:
    last = rows[-1]
    models = [
        PinnedModel(
            uri=row.model_uri,
            name=row.model_name,
            version=row.model_version,
            content_id=row.content_id,
            weight=row.weight,
            when=json.loads(row.condition),
            inputs=json.loads(row.input_map or "null") or row.inputs,
            image=json.loads(row.image or "null"),
            predict=row.predict,
            output=row.output,
            otherwise=bool(row.otherwise),
            params=json.loads(row.params or "{}"),
            reuse=bool(row.reuse),
        )
        for row in sorted(rows, key=lambda row: row.position)
    ]
    caseless = json.loads(last.caseless or "[]")
    manifest = Manifest(combine=last.combine, models=tuple(models), caseless=caseless)
    declared = next((json.loads(row.members) for row in rows if row.members), None)
    members = declared and tuple(map(Member.model_validate, declared))
    return Pin(manifest, last.config_id, last.pin, last.rolled_back_from, members)


def _records(date: dt.date, owner: Owner, pin: Pin) -> list[dict[str, object]]:
    settings: list[PinnedModel | Member] = [*pin.manifest.models, *(pin.members or ())]
    has_params_or_reuse = any(each.params or each.reuse for each in settings)
    shared = {
        "run_date": date,
        **owner._asdict(),
        "rolled_back_from": pin.rolled_back_from,
        "ensemble_id": pin.manifest.id,
        "combine": pin.manifest.combine,
        "caseless": json.dumps(pin.manifest.caseless) if pin.manifest.caseless else None,
        "config_id": pin.config_id,
        "pin": pin.number,
        "pinned_at": dt.datetime.now(dt.UTC),
        "format_version": _FORMAT_VERSION if has_params_or_reuse else _FORMAT_WITHOUT_PARAMS,
    }
    members = [each.model_dump(mode="json", exclude_defaults=True) for each in pin.members or ()]
    return [
        {
            **shared,
            "members": json.dumps(members) if members and not position else None,
            "model_name": model.name,
            "model_version": model.version,
            "model_uri": model.uri,
            "weight": model.weight,
            "condition": json.dumps(model.when, ensure_ascii=False),
            "inputs": None if isinstance(model.inputs, dict) else model.inputs,
            "input_map": json.dumps(model.inputs) if isinstance(model.inputs, dict) else None,
            "image": model.image and model.image.model_dump_json(),
            "predict": model.predict,
            "output": model.output,
            "otherwise": model.otherwise or None,
            "params": json.dumps(model.params, ensure_ascii=False) if model.params else None,
            "reuse": model.reuse or None,
            "position": position,
            "content_id": model.content_id,
        }
        for position, model in enumerate(pin.manifest.models)
    ]

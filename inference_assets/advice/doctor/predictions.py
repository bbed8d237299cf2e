"""Try what a run does with a product's predictions: its added columns, checks and labels."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import pyarrow as pa

from inference_assets.advice.doctor.findings import Finding, finding
from inference_assets.config.schema import Config
from inference_assets.config.what_if import WhatIf
from inference_assets.engine.frame import Frame
from inference_assets.models.ensemble import Ensemble
from inference_assets.scoring.details import Details
from inference_assets.scoring.probing import output_type
from inference_assets.steps.engine import Engine
from inference_assets.steps.evaluation.late_labels import late_labels
from inference_assets.steps.predictions.audit import validate_checks
from inference_assets.steps.predictions.labels import LABEL, label_column, refuse_an_unfit_label
from inference_assets.steps.predictions.rows import as_checked, product_rows, validate_curves


@dataclass
class PredictionsTrial:
    """`rows` are the source's, and the ensemble is known to load and to fit them."""

    engine: Engine
    config: Config
    date: dt.date
    product: str
    rows: Frame
    ensemble: Ensemble

    def findings(self) -> Iterator[Finding]:
        product, config = self.product, self.config
        if config.products[product].ensemble.std:
            yield finding(f"{product}: std", self._try_std)
        if what_if := config.products[product].what_if:
            yield finding(f"{product}: what_if", partial(self._try_what_if, what_if))
        if config.products[product].checks:
            yield finding(f"{product}: checks", self._try_checks)
        if product in config.label_columns or config.for_product(product).features.label:
            yield finding(f"{product}: labels", self._try_labels, "Correct labels.source.")

    def _try_std(self) -> str:
        self.ensemble.check_std(self._output)
        return "Each row gets the standard deviation of its members."

    def _try_what_if(self, what_if: WhatIf) -> str:
        predictions = self.engine.storage(self.config).predictions(self.product)
        validate_curves(self.ensemble, what_if, self.rows.columns, self._output, predictions)
        return f"Each row gets a curve of {len(what_if.grid):,} values."

    def _try_checks(self) -> str:
        declared = self.config.products[self.product]
        top = declared.explain.top if declared.explain else None
        details = Details(top, declared.what_if, declared.ensemble.std)
        rows = as_checked(self.rows, self.config.features, self._output, details)
        validate_checks(rows, declared.checks)
        return f"All {len(declared.checks):,} can run on the predictions."

    def _try_labels(self) -> str:
        config, product = self.config, self.product
        predicted = self._output, self.ensemble.bundle.outputs
        if name := config.for_product(product).features.label:
            refuse_an_unfit_label(label_column(self.rows, name).dtype, *predicted, name)
        if name := config.label_columns.get(product):
            with late_labels(self.engine, config, product, self.date, self.rows.types) as found:
                refuse_an_unfit_label(found.rows.types[LABEL], *predicted, name)
        return "They can be read, and fit the predictions."

    @cached_property
    def _output(self) -> pa.DataType:
        own = product_rows(self.rows, self.config.features, self.product)
        return output_type(own, self.ensemble)

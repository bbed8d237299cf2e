"""Read an order's number, quantity and total out of a message."""

import re

import mlflow
import pandas as pd

ORDER = re.compile(r"\b[A-Z]{2}-\d{5}\b")
QUANTITY = re.compile(r"\b(\d+) (?:units|boxes)")
TOTAL = re.compile(r"\$([\d,]+\.\d\d)")


def fields(text: str) -> dict:
    order, quantity, total = (pattern.search(text) for pattern in (ORDER, QUANTITY, TOTAL))
    return {
        "order": order and order[0],
        "quantity": quantity and int(quantity[1]),
        "total": total and float(total[1].replace(",", "")),
    }


class OrderFields(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input: pd.DataFrame, params=None):
        return [fields(text) for text in model_input["text"]]


mlflow.models.set_model(OrderFields())

"""The flavors whose own pyfunc wrappers in MLflow lose or garble rows, called our way."""

storage: warehouse
start_date: 2026-01-01
mlflow: {tracking_uri: "sqlite:///mlflow.db"}

features:
  source: {format: json, path: data/messages.jsonl}
  key: [id]
  keep: [text]
  label: known   # a struct with the fields that the model returns

layout: {scenario: none}

products:
  orders:
    ensemble:
      members: ["models:/order_fields@champion"]

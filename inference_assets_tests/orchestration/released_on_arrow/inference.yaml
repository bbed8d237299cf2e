storage: warehouse
start_date: 2026-01-01
mlflow: {tracking_uri: "sqlite:///mlflow.db"}
compute: {kind: arrow, cores: 2}
quality: {max_rejected_share: 0.1}
features:
  source: {format: parquet, path: files}
  key: [id]
  product_column: line
  split_column: half
  date_column: day
labels:
  source: {format: csv, path: outcomes.csv}
  column: outcome
products:
  A:
    ensemble:
      members:
        - {model: "models:/mapped@champion", inputs: {u: x, v: y}, when: {half: [low, high]}}
    challengers:
      next: {members: ["models:/rival@champion"]}
  B:
    ensemble:
      members:
        - {model: "models:/low@champion", when: {half: low}}
        - {model: "models:/rest@champion", when: otherwise}

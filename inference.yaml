# The sample project. docs/reference/config.md describes every key.
storage: warehouse
start_date: 2026-01-01
mlflow: {tracking_uri: "sqlite:///mlflow.db"}

# Adds the assets that make the sample's rows and models. Leave it out of your own config.
sample: {rows: 3000000, models: 44}

features:
  source: {format: parquet, path: sample_data/features}
  key: [Id]
  product_column: ProductLine
  split_column: AttrB
  date_column: RunDate
  keep: [AttrC]

layout:
  scenario: liquid_salted
  salt: balanced
  max_rows_per_file: 1000000

clusters:
  a: {workers: 1, cores: 14, node_type: Standard_DS14_v2}
  b: {workers: 1, cores: 14, node_type: Standard_DS14_v2}
  c: {workers: 5, cores: 70, node_type: Standard_DS14_v2}
  d: {workers: 35, cores: 420, node_type: Standard_DS14_v2}

products:
  A:
    cluster: a
    ensemble:
      members:
        - {model: "models:/demand_a_low_*@champion", when: {AttrB: low}}
        - {model: "models:/demand_a_high_*@champion", when: {AttrB: high}}
        - {model: "models:/trend_a@champion", weight: 0.5}  # not a tree model: runs through pyfunc
  B:
    cluster: b
    ensemble:
      combine: median
      members:
        - {model: "models:/demand_b_{AttrB}_*@champion"}
  C:
    cluster: c
    ensemble:
      members:
        - {model: "models:/demand_c_{AttrB}_*@champion"}
  D:
    cluster: d
    ensemble:
      members:
        - {model: "models:/demand_d_low_*@champion", when: {AttrB: low}}
        - {model: "models:/demand_d_high_*@champion", when: {AttrB: high}}
        - {model: "models:/segment_d_{AttrC}@champion", weight: 2}

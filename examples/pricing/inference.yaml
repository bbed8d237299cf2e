storage: warehouse
start_date: 1992-10-01
mlflow: {tracking_uri: "sqlite:///mlflow.db"}
compute: {kind: arrow}

features:
  source:
    sql: features.sql
    tables:
      sales: {format: parquet, path: data/sales.parquet}
      stores: {format: parquet, path: data/stores.parquet}
  key: [store, brand]
  date_column: week
  keep: [relative_price, usual_price, lowest_price, highest_price, cost, usual_cartons, cartons]

products:
  juice:
    ensemble:
      members: ["models:/demand_*@champion"]
    # From 20% below an item's usual price to 20% above it.
    what_if:
      column: relative_price
      values: [0.80, 0.82, 0.84, 0.86, 0.88, 0.90, 0.92, 0.94, 0.96, 0.98, 1.00,
               1.02, 1.04, 1.06, 1.08, 1.10, 1.12, 1.14, 1.16, 1.18, 1.20]

storage: warehouse
start_date: 2013-02-01
mlflow: {tracking_uri: "sqlite:///mlflow.db"}
compute: {kind: arrow}

features:
  source: {format: parquet, path: data/departures.parquet}
  key: [carrier, flight]
  product_column: origin
  date_column: date

labels:  # the real delay, which is known once the flight has landed
  source: {format: csv, path: data/arrivals.csv}
  column: arr_delay
  delay_days: 1

quality:
  segments: [haul]

# Each airport is a product, so it is checked, published and withdrawn by itself.
products:
  EWR: &airport
    ensemble:
      members: ["models:/delay@champion"]
    challengers:
      next: {members: ["models:/delay@challenger"]}
  JFK: *airport
  LGA: *airport

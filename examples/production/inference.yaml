# docs/how-to/run-in-production.md explains these files.
storage: ${STORAGE}                 # such as s3://lake/scoring
state_dir: ${HOME}/inference        # may be thrown away after each run
start_date: 2026-01-01
mlflow: {tracking_uri: "${MLFLOW_TRACKING_URI}"}
compute: {kind: arrow}

# This tells `yesterday` its time zone, and `status` when a date is due.
automation: {at: "06:00", timezone: UTC, days_back: 1}

features:
  source: {format: delta, path: "${FEATURES}"}
  key: [id]
  date_column: day

products:
  demand:
    ensemble:
      members: ["models:/demand@champion"]

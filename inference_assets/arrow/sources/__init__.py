"""Delta, Parquet, CSV, JSON and SQL, as Arrow streams."""

"""The Spark session, the sources, and the Delta tables with their layouts."""

"""The typed boundary between the steps and an engine: frames, tables and SQL."""

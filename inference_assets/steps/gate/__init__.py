"""Decide whether a product's date is sound enough to publish, by comparing it with earlier ones."""

"""A project's own tables, and what is counted in them."""

"""Sizes far above real use, which are most likely mistakes. See docs/reference/config.md."""

# In one ensemble: members as declared, and models as matched.
MOST_MODELS = 10_000
MOST_COLUMNS = 5_000
MOST_WILDCARDS = 8

MOST_CONFIG_BYTES = 8_000_000
# Keys and values, with every alias written out.
MOST_CONFIG_VALUES = 2_000_000
MOST_CONFIG_DEPTH = 32

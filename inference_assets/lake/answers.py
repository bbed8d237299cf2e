"""The columns of `answers`, which members gave, and of `answer_uses`, which says for whom.

Their names start with an underscore, since they stand beside a user's key.
"""

from inference_assets.engine.table import COLUMNS_WITH_STATISTICS

# In both tables, these two say what was asked.
MEMBER, INPUT_HASH = "_member", "_input_hash"
QUESTION = (MEMBER, INPUT_HASH)

# In `answers`. Times are microseconds since 1970, and of a question's answers the newest counts.
ANSWER, ASKED_AT = "answer", "_asked_at"
# A failure is kept only for the run that met it, so that the run does not pay for it twice.
FAILED = "_failed"
# The id of the run that asked, if it had --force. Otherwise it is null.
FORCED_RUN = "_forced_run"
ANSWER_PARTITIONS = (MEMBER, FAILED)

# In `answer_uses`, beside the date and the key.
USED_AT = "_used_at"

# Statistics would put answers and keys in the log, and could skip no file of random hashes.
PROPERTIES = {COLUMNS_WITH_STATISTICS: "0"}

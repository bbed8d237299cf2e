"""What Spark itself costs on one core, apart from the models. See docs/reference/diagnostics.md."""

from dataclasses import dataclass

# Starting any task, what calling Python adds to that, and what each file written adds.
SCAN_TASK_SECONDS = 0.02
PYTHON_TASK_SECONDS = 0.08
FILE_SECONDS = 0.03
# Planning and starting one more stage.
STAGE_SECONDS = 1.0


@dataclass(frozen=True)
class RowCosts:
    """Seconds a row, for rows of so many columns."""

    columns: int

    @property
    def read(self) -> float:
        """Out of Parquet. Rows of other products cost this too, where they share a file."""
        return 0.015e-6 * self.columns

    @property
    def feed(self) -> float:
        """To Python, and the prediction back to Parquet."""
        return 1e-6 + 0.09e-6 * self.columns

    @property
    def shuffle(self) -> float:
        """Through shuffle files."""
        return 0.3e-6 + 0.025e-6 * self.columns

    @property
    def write(self) -> float:
        """From shuffle files to Parquet."""
        return 0.5e-6 + 0.12e-6 * self.columns

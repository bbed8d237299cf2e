"""Turn the outcome of one product's date into its row of `attempts` and its report."""

import time
from collections.abc import Sequence

from inference_assets.digest import digest
from inference_assets.models.ensemble import Ensemble
from inference_assets.scoring.records import TaskRecord
from inference_assets.steps.attempts import AttemptRecord, Attempts
from inference_assets.steps.ensemble import describe
from inference_assets.steps.gate.gate import Gate
from inference_assets.steps.gate.profile import Profile
from inference_assets.steps.messages import Report
from inference_assets.steps.predictions.audit import Audit
from inference_assets.steps.predictions.job import ScoringJob, Staged
from inference_assets.steps.predictions.publishing import Attempt
from inference_assets.steps.predictions.summary import add_task_summary, distribution_of


class Reporter:
    def __init__(self, gate: Gate, attempts: Attempts, ensemble: Ensemble, started: float) -> None:
        self._gate, self._attempts, self._ensemble = gate, attempts, ensemble
        self.report, self.has_outcome, self._started = Report(), False, started
        self._kept_tasks: Sequence[TaskRecord] = ()

    def add_staging(self, job: ScoringJob, staged: Staged) -> None:
        outcome = "spread and scored" if staged.is_spread else "scored"
        if kept := len(job.kept.chunks):
            outcome = "resumed" if kept < staged.chunks else "published from staging"
        self._kept_tasks = job.kept.audit.tasks
        self.report.warnings += staged.warnings
        self.report.metadata |= {
            "outcome": outcome,
            "chunks": staged.chunks,
            "rows_kept_from_staging": job.kept.audit.keys.rows,
        }
        if job.reused:
            self.report.metadata |= job.reused.metadata

    def record(
        self, attempt: Attempt, audited: Audit, profile: Profile, warnings: list[str]
    ) -> AttemptRecord:
        """Make the attempt's row, which is not stored yet.

        An attempt that is published already keeps the time that it took to score.
        """
        last = self._gate.published
        seconds = last.seconds if last and last.attempt_id == attempt.id else self._seconds
        ids = {"attempt_id": attempt.id, "work_id": attempt.work_id}
        found = {"rejected_rows": audited.rejected, "profile": profile, "warnings": warnings}
        return self._gate.record(seconds=seconds, **ids, **found)

    def blocked(self, **found: object) -> Report:
        self._attempts.add(record := self._gate.record(seconds=self._seconds, **found))
        return self.report_on(record)

    def without_rows(self, warning: str) -> Report:
        if self._gate.is_news(record := self._gate.record(warnings=[warning])):
            self._attempts.add(record)
        self.report.data_version, self.report.rows = digest("no rows"), 0
        self.report.metadata["outcome"] = "no rows"
        return self.report_on(record)

    def published(self, attempt: Attempt, audited: Audit, record: AttemptRecord) -> Report:
        """This reads no rows and writes nothing, so it works while the run is stopping."""
        report, table = self.report_on(record), attempt.predictions
        report.data_version, report.rows = attempt.work_id, audited.scored
        if record.profile:
            report.metadata = distribution_of(record.profile) | report.metadata
        report.metadata["rejected_rows"] = audited.rejected
        if record.seconds is not None:
            report.metadata["seconds"] = round(record.seconds, 1)
        report.metadata |= {
            "table": table.location,
            "delta_version": table.version,
            "attempt_id": attempt.id,
        }
        if new_tasks := [task for task in audited.tasks if task not in self._kept_tasks]:
            add_task_summary(report, audited.tasks, new_tasks, self._seconds)
        report.metadata |= describe(self._ensemble)
        if audited.rejected:
            report.warnings.append(
                f"Rejected rows: {audited.rejected:,}. {attempt.rejects.location} says why."
            )
        report.warnings += table.retyped
        return report

    def report_on(self, record: AttemptRecord) -> Report:
        self.has_outcome, self.report.checks = True, self._gate.checks
        self.report.warnings += record.warnings
        self.report.metadata |= {"accepted": record.accepted} if record.accepted else {}
        return self.report

    @property
    def _seconds(self) -> float:
        return time.perf_counter() - self._started

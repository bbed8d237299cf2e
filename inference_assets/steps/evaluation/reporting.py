"""What an evaluation says in words, as its asset's metadata."""

from collections.abc import Sequence

from inference_assets.config.product import CHAMPION
from inference_assets.lake.storage import Storage
from inference_assets.steps.evaluation.judging import leading_metrics, where_in_words
from inference_assets.steps.evaluation.segments import BySegment
from inference_assets.steps.evaluation.verdicts import RECENT, Verdict, challenger_verdicts
from inference_assets.steps.messages import EvaluationRequest

# The keys, after a challenger's name, that hold sentences.
IN_WORDS = "verdict", "recent_verdict", "advice"


def verdict_metadata(
    storage: Storage, request: EvaluationRequest, has_challengers: bool, by_segment: BySegment
) -> dict[str, object]:
    """The advice rests on all the recent dates, since one date can mislead."""
    date, product = request.date, request.product
    metadata, verdicts = dict[str, object](), list[Verdict]()
    if has_challengers:
        verdicts = challenger_verdicts(storage, date, date, product)
        recent = {
            v.challenger: v for v in challenger_verdicts(storage, date - RECENT, date, product)
        }
    for verdict in verdicts:
        name = verdict.challenger
        metadata[f"{name}/verdict"] = verdict.summary
        if recent[name].summary != verdict.summary:
            metadata[f"{name}/recent_verdict"] = recent[name].summary
        metadata[f"{name}/advice"] = recent[name].advice
    if table := _segment_table(by_segment, verdicts):
        metadata["segments"] = table
    return metadata


def _segment_table(by_segment: BySegment, verdicts: Sequence[Verdict]) -> list[dict[str, str]]:
    """Make a row for each value. Those where a challenger is worse come first."""
    parts = {(name, value): own for name in by_segment for value, own in by_segment[name].items()}
    metrics = leading_metrics(name for own in parts.values() for name in own[CHAMPION])
    judged = {v.challenger: {(j.segment, j.value): j for j in v.segments} for v in verdicts}
    rows = []
    for part, own in parts.items():
        champion = own[CHAMPION]
        row = {"segment": where_in_words(*part), "labelled rows": f"{champion['labelled_rows']:,}"}
        for metric in metrics[:1]:
            row[f"champion's {metric}"] = f"{champion[metric]:.4g}" if metric in champion else ""
        for name, judgements in judged.items():
            row[f"{name} is"] = judgements[part].outcome if part in judgements else ""
        rows.append(row)
    return sorted(rows, key=lambda row: "worse" not in row.values())

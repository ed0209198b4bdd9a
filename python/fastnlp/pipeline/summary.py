"""The record counts and score ranges of a run."""

import collections
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .rows import (
    KEPT,
    MALFORMED,
    VERDICT_COLUMN,
    RowStore,
    get_rejection_verdict,
    get_score_column,
)
from .steps import Step


@dataclass(frozen=True)
class Summary:
    """The result of a run.

    Attributes:
        records: The number of input records: the sum of `kept`, `malformed` and `rejected`.
        kept: The number of records that every step kept.
        malformed: The number of records that could not be read.
        rejected: The number of records that each step rejected, by step name.
        kept_scores: The lowest and the highest finite score among the kept records, by step name.
            A step without such a score is absent.
    """

    records: int
    kept: int
    malformed: int
    rejected: dict[str, int]
    kept_scores: dict[str, tuple[float, float]]

    def to_dict(self) -> dict[str, Any]:
        """Converts the summary to the contents of `summary.json`.

        Returns:
            The attributes by name.
        """
        return dataclasses.asdict(self)


def summarize_rows(store: RowStore, steps: Sequence[Step]) -> Summary:
    """Computes the summary in one pass over the final rows."""
    verdict_counts: collections.Counter[int] = collections.Counter()
    score_columns = [*map(get_score_column, range(len(steps)))]
    min_scores, max_scores = np.full((2, len(steps)), np.nan)
    for chunk in store.iter_chunks():
        verdicts = chunk.rows[:, VERDICT_COLUMN]
        values, counts = np.unique(verdicts.astype(int), return_counts=True)
        verdict_counts.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))
        scores = np.asarray(chunk.rows[verdicts == KEPT])[:, score_columns]
        scores[np.isinf(scores)] = np.nan
        min_scores = np.fmin.reduce(np.vstack([min_scores, scores]))
        max_scores = np.fmax.reduce(np.vstack([max_scores, scores]))
    score_ranges = zip(steps, min_scores.tolist(), max_scores.tolist(), strict=True)
    return Summary(
        records=verdict_counts.total(),
        kept=verdict_counts[KEPT],
        malformed=verdict_counts[MALFORMED],
        rejected={
            step.name: verdict_counts[get_rejection_verdict(index)]
            for index, step in enumerate(steps)
        },
        kept_scores={step.name: (low, high) for step, low, high in score_ranges if low <= high},
    )

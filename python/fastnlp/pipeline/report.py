"""The HTML report of a run: a histogram of each step's scores, and samples near its thresholds."""

import copy
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._internal.job import QuietJob
from .._internal.sources import iter_text_batches
from ..report import Page, save_page
from .rows import (
    VERDICT_COLUMN,
    Rows,
    RowStore,
    get_rejection_verdict,
    get_row_length,
    get_score_column,
)
from .shards import Shard
from .steps import Field, Step
from .summary import Summary

#: Histograms are computed from a regular sample of at least this many records.
_HISTOGRAM_RECORDS = 200_000
_BIN_COUNT = 40
#: Samples come from this many records at the start of the largest shard.
_SAMPLE_CANDIDATES = 5000
_SAMPLES_PER_SIDE = 3
_MAX_SAMPLE_CHARS = 500


def _compute_histogram(rows: Rows, step_index: int) -> dict[str, Any] | None:
    """The outer bins also count the lowest and the highest 0.5% of the scores."""
    rows = rows[np.isfinite(rows[:, get_score_column(step_index)])]
    if not len(rows):
        return None
    scores = rows[:, get_score_column(step_index)]
    is_rejected = rows[:, VERDICT_COLUMN] == get_rejection_verdict(step_index)
    low, high = np.quantile(scores, [0.005, 0.995])
    is_log = bool(low > 0 and high > 20 * low and high > 1.1)
    edge_count = _BIN_COUNT + 1
    edges = np.geomspace(low, high, edge_count) if is_log else np.linspace(low, high, edge_count)
    bins = (edges.searchsorted(scores, "right") - 1).clip(0, _BIN_COUNT - 1)
    counts = [
        np.bincount(bins[mask], minlength=_BIN_COUNT).tolist()
        for mask in (~is_rejected, is_rejected)
    ]
    return {"edges": edges.tolist(), "counts": counts, "is_log": is_log}


def _read_candidate_texts(shard: Shard, field: Field) -> list[str]:
    file = shard.target if shard.target and field == "target" else shard.source
    corpus = copy.copy(file.corpus)
    corpus.format = shard.format
    corpus.field = shard.resolve_field(field)
    corpus.errors = "skip"
    batches = iter_text_batches(corpus._source_specs(), QuietJob(1, False))
    texts = itertools.islice(itertools.chain.from_iterable(batches), _SAMPLE_CANDIDATES)
    return [text[:_MAX_SAMPLE_CHARS] for text in texts]


def _list_thresholds(step: Step, summary: Summary) -> list[float]:
    """Returns the step's bounds, and the extreme kept scores at which its ranking cut."""
    thresholds = step._bounds
    if step._needs_second_pass and step.name in summary.kept_scores:
        drop_counts = step._count_dropped(summary.records)
        thresholds += itertools.compress(summary.kept_scores[step.name], drop_counts)
    return thresholds


def _find_nearest_records(scores: NDArray[np.float64], threshold: float) -> list[int]:
    """Returns the records nearest to `threshold` on either side, in ascending order of score."""
    records: list[int] = []
    for is_on_side in (scores < threshold, scores >= threshold):
        (candidates,) = np.nonzero(is_on_side & np.isfinite(scores))
        order = abs(scores[candidates] - threshold).argsort(kind="stable")
        records += candidates[order[:_SAMPLES_PER_SIDE]].tolist()
    return sorted(records, key=scores.__getitem__)


def write_run_report(
    summary: Summary, shards: Sequence[Shard], store: RowStore, steps: Sequence[Step]
) -> None:
    """Writes `report.html` in the output directory."""
    stride = max(1, summary.records // _HISTOGRAM_RECORDS)
    sampled_rows = np.vstack(
        [
            np.empty((0, get_row_length(len(steps)))),
            *(np.array(chunk.rows[::stride]) for chunk in store.iter_chunks()),
        ]
    )
    largest_shard = max(shards, key=lambda shard: store.paths[shard.index].stat().st_size)
    candidate_rows = store.map_shard(largest_shard.index)[:_SAMPLE_CANDIDATES]
    read_texts = functools.cache(functools.partial(_read_candidate_texts, largest_shard))
    sections = []
    for step_index, step in enumerate(steps):
        scores = candidate_rows[:, get_score_column(step_index)]
        is_rejected = candidate_rows[:, VERDICT_COLUMN] == get_rejection_verdict(step_index)
        cuts = []
        for threshold in _list_thresholds(step, summary):
            texts = read_texts(step.fields[0])
            samples = [
                [float(scores[record]), bool(is_rejected[record]), texts[record]]
                for record in _find_nearest_records(scores, threshold)
            ]
            cuts.append({"threshold": threshold, "samples": samples})
        sections.append(
            {
                "name": step.name,
                "rejected": summary.rejected[step.name],
                "histogram": _compute_histogram(sampled_rows, step_index),
                "cuts": cuts,
            }
        )
    summary_items = [
        f"{getattr(summary, name):,} {name}" for name in ("records", "kept", "malformed")
    ]
    if stride > 1:
        summary_items.append(f"histograms of one record in {stride:,}")
    page = Page("filter", "Filtering", summary_items, {"steps": sections})
    save_page(page, largest_shard.output_directory / "report.html")

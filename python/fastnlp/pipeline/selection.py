"""Selects the records of a large corpus that are most similar to a small in-domain corpus.

The methods are cross-entropy difference (Moore and Lewis 2010) and DSIR (Xie et al. 2023). Each
reads the corpus once to build its models, and then runs a pipeline with one ranking step.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._internal.distributed import map_shards, split_into_shards
from .._internal.job import Job, QuietJob
from .._internal.sources import Source, iter_text_batches, read_texts, resolve_training_corpus
from .._internal.typing import StrPath
from .._internal.validation import get_choices, validate_choice, validate_float, validate_int
from ..corpus import Corpus
from ..lm import NgramLM
from ..messages import Message, Parameter
from ..model import Model
from .pipeline import Pipeline
from .shards import resolve_shard_format
from .specs import DifferenceSpec, ImportanceSpec, ScorerSpec
from .steps import DropCounts, Step
from .summary import Summary

if TYPE_CHECKING:
    from .._core._pipeline import DsirFeatures

type SelectionMethod = Literal["moore-lewis", "dsir"]
#: Applies a function to each task in order, in this process or on an executor.
type _MapTasks = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]


class _TopRecords(Step):
    """Keeps the `count` records with the highest keys, or a `share` of those with a score."""

    _needs_second_pass = True

    def __init__(
        self, name: str, models: list[Model], count: int | None, share: float | None
    ) -> None:
        super().__init__(name, [None], models, {})
        self.count = count
        self.share = share or 0

    def _count_dropped(self, record_count: int) -> DropCounts:
        keep_count = self.count or round(self.share * record_count)
        if not 0 < keep_count <= record_count:
            raise ValueError(
                Message(
                    t"cannot select {keep_count:,} of the {record_count:,} records that have a "
                    t"score; blank records have none, nor for DSIR those under "
                    t"{Parameter('min_tokens')}"
                )
            )
        return DropCounts(lowest=record_count - keep_count, highest=0)


class _Difference(_TopRecords):
    """Its models are the in-domain model, followed by the general models."""

    def _make_scorer(self, threads: int | None) -> ScorerSpec:
        in_domain, *general = (
            model._predictor for model in self.models if isinstance(model, NgramLM)
        )
        return DifferenceSpec(in_domain, general)


class _Importance(_TopRecords):
    """Ranks by log importance weight, with Gumbel noise unless `seed` is None."""

    def __init__(
        self,
        count: int | None,
        share: float | None,
        features: DsirFeatures,
        weights: list[float],
        seed: int | None,
    ) -> None:
        super().__init__("importance", [], count, share)
        self.features = features
        self.weights = weights
        self.seed = seed

    def _make_scorer(self, threads: int | None) -> ScorerSpec:
        return ImportanceSpec(self.features, np.array(self.weights))

    def _compute_sort_keys(
        self, scores: NDArray[np.float64], shard_index: int, first_record: int
    ) -> NDArray[np.float64]:
        """The highest keys after adding Gumbel noise are a sample without replacement."""
        if self.seed is None:
            return scores
        rng = np.random.default_rng([self.seed, shard_index, first_record])
        return scores + rng.gumbel(size=len(scores))

    def _describe_options(self) -> dict[str, Any]:
        # The digests in existing output directories have the features as JSON.
        return super()._describe_options() | {"features": json.dumps(self.features)}


def _count_shard_buckets(
    features: DsirFeatures, threads: int | None, progress: bool | None, shard: Corpus
) -> NDArray[np.uint64]:
    return _core.count_dsir_buckets(shard._source_specs(), features, QuietJob(threads, progress))


def _compute_log_weights(
    in_domain_counts: NDArray[np.uint64], general_counts: NDArray[np.uint64]
) -> list[float]:
    """Returns the log ratio of each bucket's in-domain probability to its general probability."""
    if not general_counts.any():
        raise ValueError("the corpus is empty")
    if not in_domain_counts.any():
        raise ValueError(Message(t"the corpus of {Parameter('like')} is empty"))
    in_domain_log_probs = np.log(in_domain_counts / in_domain_counts.sum() + 1e-8)
    general_log_probs = np.log(general_counts / general_counts.sum() + 1e-8)
    log_weights: list[float] = (in_domain_log_probs - general_log_probs).tolist()
    return log_weights


class _SampledText(NamedTuple):
    #: A uniform random number. The texts with the lowest priorities are a uniform sample.
    priority: float
    text: str


def _truncate_sample(sample: list[_SampledText], char_count: int) -> list[_SampledText]:
    """Returns the texts of lowest priority that reach `char_count` characters, plus one more."""
    sample = sorted(sample)
    cumulative_lengths = np.cumsum([len(item.text) for item in sample])
    return sample[: int(cumulative_lengths.searchsorted(char_count)) + 2]


def _sample_shard(char_count: int, seed: int, task: tuple[int, Corpus]) -> list[_SampledText]:
    """Samples about `char_count` characters of nonblank texts from a numbered shard."""
    shard_index, shard = task
    rng = np.random.default_rng([seed, shard_index])
    sample: list[_SampledText] = []
    max_priority = 1.0
    for texts in iter_text_batches(shard._source_specs(), QuietJob(progress=False)):
        sample += [
            _SampledText(priority, text)
            for priority, text in zip(rng.random(len(texts)).tolist(), texts, strict=True)
            if priority <= max_priority and text.strip()
        ]
        truncated = _truncate_sample(sample, char_count)
        if len(truncated) < len(sample):
            max_priority = truncated[-1].priority
        sample = truncated
    return sample


def _iter_nonblank_lines(texts: Iterable[str]) -> Iterator[str]:
    return (line for text in texts for line in text.split("\n") if line.strip())


def _train_difference_models(
    in_domain_texts: list[str],
    shards: list[Corpus],
    order: int,
    seed: int,
    threads: int | None,
    map_tasks: _MapTasks,
) -> list[Model]:
    """Returns the in-domain model, and two general models of equally large samples of `shards`.

    A record's general score is the lower of the two, so it comes from a model that was not trained
    on that record.
    """
    char_count = 2 * sum(map(len, in_domain_texts))
    sample: list[_SampledText] = []
    sample_shard = functools.partial(_sample_shard, char_count, seed)
    for shard_sample in map_tasks(sample_shard, list(enumerate(shards))):
        sample = _truncate_sample(sample + shard_sample, char_count)
    train = functools.partial(
        NgramLM.train, order=order, tokenizer="words", lowercase=True, threads=threads
    )
    in_domain = train(_iter_nonblank_lines(in_domain_texts), min_count=2)
    general = (
        train(_iter_nonblank_lines(item.text for item in half), vocabulary=in_domain.vocabulary)
        for half in (sample[::2], sample[1::2] or sample)
    )
    return [in_domain, *general]


def select(
    source: Source,
    output_directory: StrPath,
    *,
    like: Source,
    count: int | None = None,
    share: float | None = None,
    method: SelectionMethod = "moore-lewis",
    order: int = 2,
    buckets: int = 10_000,
    min_tokens: int = 100,
    resample: bool = True,
    seed: int = 0,
    executor: Executor | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Summary:
    """Selects the records that are most similar to a target domain.

    Args:
        source: The files to select from.
        output_directory: A new or empty directory, or that of an interrupted run. It is filled as
            by `Pipeline.run`.
        like: Texts from the target domain.
        count: The number of records to keep. Set either this or `share`.
        share: The fraction to keep of the records that have a score, up to 1.
        method: "moore-lewis" ranks by the difference in mean log probability per word between a
            language model of `like` and one of `source`. "dsir" samples by the importance weights
            of hashed unigrams and bigrams.
        order: For "moore-lewis", the order of the n-gram models.
        buckets: For "dsir", the number of hash buckets.
        min_tokens: For "dsir", the minimum number of tokens in a selected record.
        resample: For "dsir", whether to sample by weight. If False, the highest weights are kept.
        seed: The seed for sampling.
        executor: Processes each file as a separate task. None works in this process.
        threads: The number of threads, per task if there is an `executor`. None uses all available
            cores.
        progress: Whether to show a progress bar. None shows one on a terminal.

    Returns:
        The numbers of kept, rejected and malformed records.

    Raises:
        FileExistsError: `output_directory` has other files, or a different run.
        ValueError: An option is invalid, a corpus is empty, or too few records have a score.
    """
    if (count is None) == (share is None):
        raise ValueError(Message(t"give either {Parameter('count')} or {Parameter('share')}"))
    count = None if count is None else validate_int("count", count, 1)
    share = None if share is None else validate_float("share", share, max_value=1)
    seed = validate_int("seed", seed, 0)
    job = Job(threads, progress)
    shards = split_into_shards(source)
    # Read the shards as the pipeline will, but leave it to the pipeline to report bad records.
    for shard in shards:
        shard.format = resolve_shard_format(shard, [None])
        if shard.errors == "strict":
            shard.errors = "skip"

    def map_tasks(function: Callable[[Any], Any], tasks: Sequence[Any]) -> Iterator[Any]:
        return map_shards(executor, function, tasks, job) if executor else map(function, tasks)

    step: Step
    if validate_choice("method", method, get_choices(SelectionMethod)) == "dsir":
        features: DsirFeatures = {
            "buckets": validate_int("buckets", buckets, 1, 1 << 24),
            "min_tokens": max(validate_int("min_tokens", min_tokens, 0), 1),
        }
        in_domain_counts = _core.count_dsir_buckets(resolve_training_corpus(like), features, job)
        task_progress = False if executor else progress
        count_shard = functools.partial(_count_shard_buckets, features, threads, task_progress)
        general_counts = sum(map_tasks(count_shard, shards), np.zeros_like(in_domain_counts))
        weights = _compute_log_weights(in_domain_counts, general_counts)
        step = _Importance(count, share, features, weights, seed if resample else None)
    else:
        in_domain_texts = read_texts(resolve_training_corpus(like), job)
        models = _train_difference_models(in_domain_texts, shards, order, seed, threads, map_tasks)
        step = _Difference("difference", models, count, share)
    return Pipeline([step]).run(
        source, output_directory, executor=executor, threads=threads, progress=progress
    )

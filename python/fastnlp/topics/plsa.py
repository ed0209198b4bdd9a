"""Probabilistic latent semantic analysis."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self, Unpack

from .. import _core
from .._internal.distributed import map_shards, split_into_shards
from .._internal.job import Job, QuietJob
from .._internal.specs import CsrArrays
from .._internal.typing import ByteSize
from .._internal.validation import validate_int
from ..corpus import Corpus
from ..features import Vectorizer
from .base import validate_topic_options
from .documents import DocumentSource, WordOptions, read_documents
from .mixture import TopicMixture, validate_prior

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from .._core._topics import PlsaIteration, PlsaOptions
    from .._internal.arrays import FloatArray


class PLSA(TopicMixture, kind="plsa"):
    """Probabilistic latent semantic analysis: maximum-likelihood topics (Hofmann 1999).

    Examples:
        >>> import fastnlp
        >>> texts = ["cat cat dog"] * 30 + ["car car bus"] * 10
        >>> fastnlp.PLSA.train(texts, topics=2).top_words(2)
        [['cat', 'dog'], ['car', 'bus']]
    """

    @classmethod
    def train(
        cls,
        source: DocumentSource,
        *,
        topics: int = 100,
        iterations: int = 100,
        alpha: float = 0.1,
        beta: float = 0.01,
        seed: int = 0,
        memory: ByteSize | None = None,
        executor: Executor | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        **word_options: Unpack[WordOptions],
    ) -> Self:
        """Trains a model by EM.

        EM itself is not smoothed. The priors apply afterward, so that no probability is zero.

        Args:
            source: A path, a `Corpus`, an iterable of texts, or a matrix of counts. Each record or
                row is a document.
            topics: The number of topics, up to 10,000.
            iterations: The number of iterations of EM.
            alpha: Added to each topic's count in a new document.
            beta: Added to each word's count in each topic.
            seed: The random seed.
            memory: The memory budget, such as "2GB". None means half of the machine's memory.
            executor: Runs each iteration on each file of `source`. None trains in this process.
            threads: The maximum number of threads. None uses every core.
            progress: Whether to show a progress bar. None shows one on a terminal.
            **word_options: The `WordOptions`, such as `stop_words` and `min_count`.

        Returns:
            The trained model.

        Raises:
            ValueError: The corpus has no words left, or training does not fit in `memory`.
        """
        options: PlsaOptions = {
            **validate_topic_options(topics, seed),
            "iterations": validate_int("iterations", iterations, 1, 10**6),
            "alpha": validate_prior("alpha", alpha),
            "beta": validate_prior("beta", beta),
        }
        job = Job(threads, progress, memory)
        shards = [] if executor is None else split_into_shards(source)
        documents = read_documents(source, "counts", job, **word_options)
        run_iteration = None
        if executor is not None and shards:
            vectorizer = Vectorizer(documents.vectorizer)
            run_iteration = _DistributedEm(executor, shards, vectorizer, topics, job).run_iteration
        return cls(documents.train_plsa(options, options, run_iteration, job))


class _ShardState(NamedTuple):
    corpus: Corpus
    #: The topic proportions from the previous iteration, or None before the first.
    doc_topic: FloatArray | None


class _DistributedEm:
    """Runs iterations of EM on an executor, and holds each shard's state between them."""

    def __init__(
        self,
        executor: Executor,
        shards: Sequence[Corpus],
        vectorizer: Vectorizer,
        topic_count: int,
        job: Job,
    ) -> None:
        self._executor = executor
        self._states = [_ShardState(shard, None) for shard in shards]
        self._vectorizer = vectorizer
        self._topic_count = topic_count
        self._job = job

    def run_iteration(self, word_topic: FloatArray, is_last: bool) -> PlsaIteration:
        """Sums the shards' results. Only the last iteration returns their `doc_topic`."""
        import numpy as np

        run_shard = functools.partial(
            _run_shard_iteration, self._vectorizer, word_topic, self._topic_count, self._job.threads
        )
        word_counts = np.zeros(len(word_topic))
        log_likelihood = 0.0
        doc_topics = []
        for index, result in enumerate(
            map_shards(self._executor, run_shard, self._states.copy(), self._job)
        ):
            word_counts += result["word_counts"]
            log_likelihood += result["log_likelihood"]
            doc_topics.append(result["doc_topic"])
            self._states[index] = self._states[index]._replace(doc_topic=result["doc_topic"])
        return {
            "word_counts": word_counts.astype(np.float32),
            "log_likelihood": log_likelihood,
            "doc_topic": np.concatenate(doc_topics) if is_last else np.empty(0, np.float32),
        }


def _run_shard_iteration(
    vectorizer: Vectorizer,
    word_topic: FloatArray,
    topic_count: int,
    threads: int | None,
    shard: _ShardState,
) -> PlsaIteration:
    job = QuietJob(threads, False)
    offsets, columns, counts = vectorizer._native.transform(shard.corpus._source_specs(), job)
    matrix = CsrArrays(offsets, columns, counts, vectorizer._native.column_count)
    return _core.run_plsa_iteration(matrix, word_topic, topic_count, shard.doc_topic, job)

"""Topic models in which a document is a mixture of distributions over words."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from .. import _core
from .._internal.job import Job
from .._internal.sources import resolve_corpus
from .._internal.typing import ByteSize
from .._internal.validation import validate_float
from ..model import Counts
from .base import TopicModel
from .documents import DocumentSource, resolve_documents

if TYPE_CHECKING:
    from .._internal.arrays import FloatArray


def validate_prior(name: str, value: float) -> float:
    """Returns a positive Dirichlet prior, raised to 1e-10 if it is below that."""
    return max(validate_float(name, value, max_value=1e6), 1e-10)


class TopicMixture(TopicModel):
    """The base class of the probabilistic topic models: `LDA`, `AuthorTopics` and `PLSA`."""

    @property
    def alpha(self) -> FloatArray:
        """The prior that is added to each topic's count in a document."""
        return self._get_tensor("alpha")

    @property
    def beta(self) -> float:
        """The prior that is added to each word's count in a topic."""
        return float(self._get_tensor("beta").sum())

    @property
    def trace(self) -> list[tuple[float, float]]:
        """Pairs of an iteration or epoch of training and the log-likelihood per token there."""
        points = self._get_tensor("trace").reshape(-1, 2).tolist()
        return [(iteration, log_likelihood) for iteration, log_likelihood in points]

    def perplexity(
        self, source: DocumentSource, *, threads: int | None = None, progress: bool | None = None
    ) -> float:
        """Measures perplexity by document completion, as `evaluate` does.

        Args:
            source: A path, a `Corpus`, an iterable of texts, or a matrix of counts.
            threads: The maximum number of threads. None uses every core.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            The perplexity of half of the known tokens, given the other half.

        Raises:
            ValueError: The documents have too few known words to hold any out.
        """
        perplexity = self.evaluate(source, threads=threads, progress=progress).perplexity
        if perplexity is None:
            raise ValueError("the documents have too few words from the model's vocabulary")
        return perplexity

    def expected_counts(
        self,
        source: DocumentSource,
        *,
        memory: ByteSize | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> TopicCounts:
        """Runs one E step, which streams the documents.

        Args:
            source: A path, a `Corpus`, an iterable of texts, or a matrix of counts.
            memory: The memory budget, such as "2GB". None means half of the machine's memory.
            threads: The maximum number of threads. None uses every core.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            The expected count of each word in each topic.

        Raises:
            ValueError: The table of counts does not fit in `memory`.
        """
        documents = resolve_documents(source, resolve_corpus)
        job = Job(threads, progress, memory)
        return TopicCounts(self._native.compute_expected_counts(documents, job))

    def updated(self, counts: TopicCounts, *, rate: float = 1) -> Self:
        """Runs one M step.

        Args:
            counts: The result of this model's `expected_counts`, or a sum of such results.
            rate: The fraction of the way that the topics move toward `counts`. Below 1, this is a
                step of online training.

        Returns:
            A new model, whose `doc_topic` is empty.

        Raises:
            ValueError: `counts` are empty, or come from another model.
        """
        rate = validate_float("rate", rate, max_value=1)
        return type(self)(self._native.apply_counts(counts._native, rate))


class TopicCounts(Counts, kind="topic-counts", native=_core.TopicCounts):
    """The expected count of each word in each topic, under one model.

    The counts of shards `merge` into those of the entire corpus, up to rounding.

    Args:
        native: The extension's object. Use a model's `expected_counts` instead of the constructor.
    """

    def __init__(self, native: _core.TopicCounts) -> None:
        self._native = native

    @classmethod
    def merge(cls, parts: Iterable[TopicCounts]) -> Self:
        """Sums counts. `a + b` merges two.

        Args:
            parts: Counts from the same model.

        Returns:
            The sum.

        Raises:
            ValueError: `parts` is empty, or they come from different models.
        """
        natives = (part._native for part in parts)
        if (first := next(natives, None)) is None:
            raise ValueError("there are no counts to merge")
        return cls(functools.reduce(_core.TopicCounts.merge, natives, first))

    @property
    def log_likelihood(self) -> float:
        """The mean log-likelihood of a token, given its document's topics."""
        return float(self.options["log_likelihood"] / (self.options["tokens"] or 1))

    def __repr__(self) -> str:
        return f"<TopicCounts of {self.options['documents']:,} documents>"

    def _get_sizes(self) -> dict[str, Any]:
        return {"documents": self.options["documents"]}

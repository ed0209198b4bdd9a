"""The base class of topic models."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from .. import _core
from .._internal.arrays import top_k_indices
from .._internal.job import Job
from .._internal.sources import resolve_corpus, resolve_texts
from .._internal.validation import validate_float, validate_int
from ..model import Model
from .documents import (
    DocumentSource,
    WordOptions,
    get_document_matrix,
    read_documents,
    resolve_documents,
)
from .evaluation import TopicScores, compute_scores

if TYPE_CHECKING:
    from .._core._topics import TopicOptions
    from .._internal.arrays import FloatArray

#: Indexed by the discriminant of the core's `RemovalReason`.
_REMOVAL_REASONS = ("stop", "symbol", "common", "rare")


def validate_topic_options(topics: int, seed: int) -> TopicOptions:
    """Returns the options that every trainer has."""
    return {
        "topics": validate_int("topics", topics, 1, _core.MAX_TOPICS),
        "seed": validate_int("seed", seed, 0),
    }


class TopicModel(Model, native=_core.TopicModel):
    """The base class of `LDA`, `AuthorTopics`, `PLSA` and `LSA`.

    Topics are numbered by descending size. Every method that takes documents accepts a source of
    texts, or a dense or sparse matrix of counts whose columns are the `vocabulary`.
    """

    _export_advice = "use its topic_word and vocabulary"

    def __init__(self, native: _core.TopicModel) -> None:
        self._native = native

    @functools.cached_property
    def vocabulary(self) -> tuple[str, ...]:
        """The word of each column of `topic_word`."""
        return tuple(self._native.list_words())

    @property
    def removed(self) -> dict[str, list[str]]:
        """The words that training removed, under "stop", "symbol", "common" and "rare".

        Each list is sorted by descending document frequency.
        """
        import numpy as np

        reasons = np.asarray(self._native.removal_reasons).tolist()
        entries = list(zip(self._native.list_removed_words(), reasons, strict=True))
        return {
            name: [word for word, reason in entries if reason == code]
            for code, name in enumerate(_REMOVAL_REASONS)
        }

    @functools.cached_property
    def sizes(self) -> FloatArray:
        """Each topic's fraction of the training tokens, or for LSA of the retained variance."""
        sizes = self._get_tensor("sizes") ** (2 if self._kind == "lsa" else 1)
        fractions: FloatArray = sizes / sizes.sum()
        fractions.flags.writeable = False
        return fractions

    @property
    def topic_word(self) -> FloatArray:
        """A read-only topic-by-word matrix of p(word | topic), or for LSA the singular vectors."""
        return self._get_topic_matrix("word_topic").T

    @property
    def doc_topic(self) -> FloatArray:
        """A read-only document-by-topic matrix for the training documents, as in `transform`."""
        return self._get_topic_matrix("doc_topic")

    def top_words(self, k: int = 10, *, relevance: float = 1) -> list[list[str]]:
        """Lists the words with the highest weights in each topic.

        Args:
            k: The number of words for each topic.
            relevance: A number from 0 to 1. Weights are divided by the word's frequency to the
                power 1 - `relevance`, so lower values favor words that are rare in other topics.
                Sievert and Shirley (2014) suggest 0.6.

        Returns:
            For each topic, its words by descending weight.
        """
        return [
            [self.vocabulary[word] for word in row] for row in self._find_top_words(k, relevance)
        ]

    def top_documents(self, k: int = 10) -> list[list[int]]:
        """Lists the training documents with the highest proportion of each topic.

        Args:
            k: The number of documents for each topic.

        Returns:
            For each topic, the zero-based indices of its documents, by descending proportion.

        Raises:
            ValueError: The model is a result of `updated`, which has no `doc_topic`.
        """
        if not len(self.doc_topic):
            raise ValueError("an updated model has no training documents; use transform")
        return top_k_indices(self.doc_topic.T, k)

    def transform(
        self, texts: DocumentSource, *, threads: int | None = None, progress: bool | None = None
    ) -> FloatArray:
        """Infers the topics of documents, deterministically.

        Args:
            texts: One text as a `str`, a source of texts, or a matrix of counts.
            threads: The maximum number of threads. None uses every core.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            A document-by-topic matrix, or one row for a `str`. A document with no known word gets
            the prior, or for LSA zeros.
        """
        import numpy as np

        batches: list[FloatArray] = []
        self.stream(texts, batches.append, threads=threads, progress=progress)
        if not batches:
            return np.empty((0, len(self.sizes)), np.float32)
        rows: FloatArray = batches[0][0] if isinstance(texts, str) else np.concatenate(batches)
        return rows

    def stream(
        self,
        texts: DocumentSource,
        callback: Callable[[FloatArray], object],
        *,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        """Computes the rows of `transform` in batches, for a corpus of any size.

        Args:
            texts: One text as a `str`, a source of texts, or a matrix of counts.
            callback: Called with the document-by-topic matrix of each batch, in order.
            threads: The maximum number of threads. None uses every core.
            progress: Whether to show a progress bar. None shows one on a terminal.
        """
        self._native.transform(
            resolve_documents(texts, resolve_texts),
            lambda values: callback(values.reshape(-1, len(self.sizes))),
            Job(threads, progress),
        )

    def evaluate(
        self,
        source: DocumentSource,
        *,
        k: int = 10,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> TopicScores:
        """Measures perplexity and topic coherence.

        Perplexity needs held-out documents. Coherence needs many documents, which may be the
        training documents.

        Args:
            source: A path, a `Corpus`, an iterable of texts, or a matrix of counts.
            k: The number of top words of each topic, from 2 to 64, for coherence and diversity.
            threads: The maximum number of threads. None uses every core.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            The scores.

        Raises:
            ValueError: `source` has no documents.
        """
        top_words = self._find_top_words(validate_int("k", k, 2, 64), relevance=1)
        documents = resolve_documents(source, resolve_corpus)
        word_ids = [word for words in top_words for word in words]
        statistics = self._native.evaluate(documents, word_ids, Job(threads, progress))
        return compute_scores(top_words, statistics)

    @classmethod
    def sweep(
        cls,
        source: DocumentSource,
        topics: Iterable[int] = (5, 10, 20, 50, 100),
        *,
        held_out: float = 0.1,
        **options: Any,
    ) -> list[TopicScores]:
        """Trains and evaluates a model for each of several numbers of topics.

        Args:
            source: A path, a `Corpus`, an iterable of texts, or a matrix of counts.
            topics: The numbers of topics to try.
            held_out: The fraction of the documents, up to 0.5, that is chosen at random and
                excluded from training.
            **options: The other options of this class's `train`.

        Returns:
            The scores for each of `topics`. Perplexity is measured on the held-out documents, and
            coherence on all the documents.

        Raises:
            ValueError: `source` has fewer than two documents.
        """
        import numpy as np

        seed = options.get("seed", 0)
        topic_counts = [validate_topic_options(count, seed)["topics"] for count in topics]
        held_out = validate_float("held_out", held_out, max_value=0.5)
        word_options = {
            name: options.pop(name) for name in WordOptions.__annotations__ if name in options
        }
        job_options = {name: options.get(name) for name in ("threads", "progress")}
        job = Job(**job_options, memory=options.get("memory"), temp_dir=options.get("temp_dir"))
        counts = get_document_matrix(read_documents(source, "counts", job, **word_options))
        document_count = counts.shape[0]
        if document_count < 2:
            raise ValueError(
                f"a sweep needs at least two documents, but there are {document_count}"
            )
        order = np.random.default_rng(seed).permutation(document_count)
        held_out_count = max(1, round(held_out * document_count))
        held_out_counts = counts.select_rows(np.sort(order[:held_out_count]))
        training_counts = counts.select_rows(np.sort(order[held_out_count:]))
        results = []
        for topic_count in topic_counts:
            model = cls.train(training_counts, topics=topic_count, **options)  # type: ignore[attr-defined]
            held_out_scores = model.evaluate(held_out_counts, **job_options)
            scores = dataclasses.replace(
                model.evaluate(counts, **job_options),
                perplexity=held_out_scores.perplexity,
                unigram_perplexity=held_out_scores.unigram_perplexity,
                tokens=held_out_scores.tokens,
            )
            results.append(scores)
        return results

    def __repr__(self) -> str:
        sizes = ", ".join(f"{count:,} {name}" for name, count in self._get_sizes().items())
        return f"<{type(self).__name__}: {sizes}>"

    def _find_top_words(self, k: int, relevance: float) -> list[list[int]]:
        exponent = validate_float("relevance", relevance, allow_zero=True, max_value=1) - 1
        scales = self._get_tensor("frequencies").clip(1) ** exponent
        return top_k_indices((row * scales for row in self.topic_word), k)

    def _get_tensor(self, name: str) -> FloatArray:
        """Returns a read-only view of the flat tensor that the model file calls `name`."""
        import numpy as np

        return np.asarray(self._to_archive().get_floats(name))

    def _get_topic_matrix(self, name: str) -> FloatArray:
        """Returns a tensor as a matrix with a column for each topic."""
        return self._get_tensor(name).reshape(-1, len(self.sizes))

    def _get_sizes(self) -> dict[str, Any]:
        topic_count, word_count = self.topic_word.shape
        return {"topics": topic_count, "words": word_count, "documents": len(self.doc_topic)}

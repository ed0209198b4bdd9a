"""Latent semantic analysis."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Self, Unpack

from .._internal.job import Job, emit_notice
from .._internal.typing import ByteSize
from .._internal.validation import validate_int
from ..messages import Message, Parameter
from ..vectors import WordVectors
from .base import TopicModel, validate_topic_options
from .documents import DocumentSource, WordOptions, get_document_matrix, read_documents

if TYPE_CHECKING:
    from .._internal.arrays import FloatArray
    from .._internal.search import NeighborIndex


class LSA(TopicModel, kind="lsa"):
    """Latent semantic analysis: the truncated SVD of a tf-idf matrix (Deerwester et al. 1990).

    Examples:
        >>> import fastnlp
        >>> model = fastnlp.LSA.train(["cat dog", "dog pet", "car bus"], topics=2)
        >>> [index for index, _ in model.similar_documents("a bus", k=1)]
        [2]
    """

    @classmethod
    def train(
        cls,
        source: DocumentSource,
        *,
        topics: int = 100,
        iterations: int = 4,
        seed: int = 0,
        memory: ByteSize | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        **word_options: Unpack[WordOptions],
    ) -> Self:
        """Factorizes the tf-idf matrix of the documents.

        Args:
            source: A path, a `Corpus`, an iterable of texts, or a matrix of counts. Each record or
                row is a document.
            topics: The number of singular vectors, up to 10,000.
            iterations: The number of iterations of the randomized SVD. More make the last singular
                values more accurate.
            seed: The random seed.
            memory: The memory budget, such as "2GB". None means half of the machine's memory.
            threads: The maximum number of threads. None uses every core.
            progress: Whether to show a progress bar. None shows one on a terminal.
            **word_options: The `WordOptions`, such as `stop_words` and `min_count`.

        Returns:
            The trained model.

        Raises:
            ValueError: The corpus has no words left, or the SVD does not fit in `memory`.
        """
        options = {
            **validate_topic_options(topics, seed),
            "iterations": validate_int("iterations", iterations, 0),
        }
        job = Job(threads, progress, memory)
        documents = read_documents(source, "tfidf", job, **word_options)
        matrix = get_document_matrix(documents)
        required_bytes = 16 * (len(matrix.data) + sum(matrix.shape) * topics)
        if required_bytes > job.memory:
            raise ValueError(
                Message(
                    t"LSA takes about {required_bytes >> 20} MB, but the budget is "
                    t"{job.memory >> 20} MB; raise {Parameter('memory')}"
                )
            )
        _, singular_values, right = matrix.svd(
            topics, iterations=iterations, seed=seed, threads=threads, progress=progress
        )
        if not singular_values[-1]:
            rank = (singular_values > 0).sum()
            emit_notice(f"the documents span only {rank} topics; the other topics are zeros")
        # `top_words` lists positive weights, so each vector gets the sign of its dominant side.
        right *= 1 - 2 * ((right * abs(right)).sum(axis=0) < 0).astype("f4")
        return cls(documents.create_lsa(right.ravel(), singular_values, options, job))

    @property
    def singular_values(self) -> FloatArray:
        """The singular value of each topic, in descending order."""
        return self._get_tensor("sizes")

    @functools.cached_property
    def word_vectors(self) -> WordVectors:
        """The singular vectors times the singular values, as a vector for each word."""
        return WordVectors.from_arrays(self.vocabulary, self.topic_word.T * self.singular_values)

    def similar_words(self, word: str, k: int = 10) -> list[tuple[str, float]]:
        """Finds the nearest neighbors of a word in `word_vectors`.

        Args:
            word: The query. If it is not in the vocabulary, its lowercase form is used.
            k: The maximum number of neighbors.

        Returns:
            Pairs of a word and its cosine, by descending cosine.

        Raises:
            KeyError: The word is not in the vocabulary.
        """
        return self.word_vectors.most_similar(
            word if word in self.word_vectors else word.lower(), k
        )

    def similar_documents(self, query: str | int, k: int = 10) -> list[tuple[int, float]]:
        """Finds the nearest training documents.

        Args:
            query: A text, or the index of a training document, which is then excluded.
            k: The maximum number of documents.

        Returns:
            Pairs of a document's index and its cosine, by descending cosine. The list is empty if
            the query has no known word.
        """
        document_count = len(self.doc_topic)
        if isinstance(query, str):
            excluded = []
            query_row = self.transform([query])
        else:
            excluded = [validate_int("query", query, 0, document_count - 1)]
            query_row = self.doc_topic[excluded]
        k = validate_int("k", k, 1)
        [neighbors] = self._document_index.find_nearest(query_row, [excluded], k, document_count)
        return neighbors if query_row.any() else []

    @functools.cached_property
    def _document_index(self) -> NeighborIndex:
        from .._internal.search import NeighborIndex

        return NeighborIndex(self.doc_topic)

"""Latent Dirichlet allocation, and the author-topic model."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, Self, Unpack

from .. import _core
from .._internal.arrays import top_k_indices
from .._internal.distributed import map_reduce_shards, split_into_shards
from .._internal.job import Job, emit_notice
from .._internal.typing import ByteSize, StrPath
from .._internal.validation import get_choices, validate_choice, validate_int
from ..corpus import Corpus
from ..messages import Message, Parameter
from .base import validate_topic_options
from .documents import DocumentSource, WordOptions, read_documents
from .mixture import TopicCounts, TopicMixture, validate_prior

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from .._core._topics import GibbsOptions, OnlineLdaOptions
    from .._internal.arrays import FloatArray

type LdaMethod = Literal["auto", "gibbs", "online"]

#: The default number of epochs is the smallest that gives this many batches, up to a maximum.
_TARGET_BATCH_COUNT = 200
_MAX_DEFAULT_EPOCHS = 20
_MAX_GIBBS_TOKENS = 2**31 - 1
#: The text of the missing values of Python, NumPy and pandas.
_MISSING_VALUES = ("None", "nan", "<NA>")


def _validate_gibbs_options(
    topics: int, seed: int, iterations: int, alpha: float | None, beta: float | None
) -> GibbsOptions:
    return {
        **validate_topic_options(topics, seed),
        "iterations": validate_int("iterations", iterations, 1, 10**7),
        "alpha": None if alpha is None else validate_prior("alpha", alpha),
        "beta": None if beta is None else validate_prior("beta", beta),
    }


def _train_gibbs(
    documents: _core.Documents, options: GibbsOptions, authors: AuthorIndex | None, job: Job
) -> _core.TopicModel:
    return documents.train_gibbs(options, {**options, "method": "gibbs"}, authors, job)


def _train_online(
    documents: _core.Documents, gibbs_options: GibbsOptions, epochs: int, batch_size: int, job: Job
) -> _core.TopicModel:
    options: OnlineLdaOptions = {
        "topics": gibbs_options["topics"],
        "seed": gibbs_options["seed"],
        "alpha": gibbs_options["alpha"],
        "beta": gibbs_options["beta"],
        "epochs": epochs,
        "batch_size": batch_size,
    }
    return documents.train_online(options, {**options, "method": "online"}, job)


def _choose_method(documents: _core.Documents, options: GibbsOptions, job: Job) -> LdaMethod:
    fits_in_memory = documents.estimate_gibbs_memory(options) <= job.memory
    if fits_in_memory and documents.token_count <= _MAX_GIBBS_TOKENS:
        return "gibbs"
    emit_notice(
        Message(
            t"the corpus is too large for Gibbs sampling within {Parameter('memory')}, "
            t"so training is online"
        )
    )
    return "online"


class LDA(TopicMixture, kind="lda"):
    """Latent Dirichlet allocation (Blei, Ng and Jordan 2003).

    Examples:
        >>> import fastnlp
        >>> texts = ["cat cat dog"] * 30 + ["car car bus"] * 10
        >>> model = fastnlp.LDA.train(texts, topics=2, iterations=100)
        >>> model.top_words(2)
        [['cat', 'dog'], ['car', 'bus']]
        >>> int(model.transform("a bus").argmax())
        1
    """

    @classmethod
    def train(
        cls,
        source: DocumentSource,
        *,
        topics: int = 100,
        method: LdaMethod = "auto",
        iterations: int = 1000,
        epochs: int | None = None,
        batch_size: int = 512,
        alpha: float | None = None,
        beta: float | None = None,
        seed: int = 0,
        memory: ByteSize | None = None,
        temp_dir: StrPath | None = None,
        executor: Executor | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        **word_options: Unpack[WordOptions],
    ) -> Self:
        """Trains a model. The result does not depend on `threads`.

        Args:
            source: A path, a `Corpus`, an iterable of texts, or a matrix of counts. Each record or
                row is a document.
            topics: The number of topics, up to 10,000.
            method: "gibbs" for collapsed Gibbs sampling, or "online" for online variational Bayes,
                which can keep the corpus on disk. "auto" uses Gibbs sampling if that fits in
                `memory` and neither `epochs` nor `executor` is set.
            iterations: The number of sweeps of Gibbs sampling.
            epochs: The number of passes of online training. None chooses from 1 to 20, to make 200
                batches, or 20 with an `executor`.
            batch_size: The number of documents in a batch of online training.
            alpha: The prior of each topic in a document. None learns a value for each topic.
            beta: The prior of each word in a topic. None learns it; online training uses 0.05.
            seed: The random seed.
            memory: The memory budget, such as "2GB". None means half of the machine's memory.
            temp_dir: The directory for temporary files. None uses the system's.
            executor: Runs variational Bayes on each file of `source`. None trains in this process.
            threads: The maximum number of threads. None uses every core.
            progress: Whether to show a progress bar. None shows one on a terminal.
            **word_options: The `WordOptions`, such as `stop_words` and `min_count`.

        Returns:
            The trained model.

        Raises:
            ValueError: An option is out of range or does not apply to `method`, the corpus has no
                words left, or training does not fit in `memory`.
        """
        options = _validate_gibbs_options(topics, seed, iterations, alpha, beta)
        method = validate_choice("method", method, get_choices(LdaMethod))
        batch_size = validate_int("batch_size", batch_size, 1)
        if method == "gibbs" and epochs is not None:
            raise ValueError(
                Message(
                    t"{Parameter('epochs')} applies to online training; "
                    t"for Gibbs sampling, set {Parameter('iterations')}"
                )
            )
        if method == "gibbs" and executor is not None:
            raise ValueError(
                Message(
                    t"Gibbs sampling runs on one machine; "
                    t"{Parameter('executor')} needs {Parameter('method', 'online')}"
                )
            )
        epochs = None if epochs is None else validate_int("epochs", epochs, 1, 10**6)
        job = Job(threads, progress, memory, temp_dir)
        shards = [] if executor is None else split_into_shards(source)
        documents = read_documents(source, "counts", job, **word_options)
        if executor is not None:
            initial = cls(_train_online(documents, options, 0, batch_size, job))
            model = initial._run_distributed_epochs(
                executor, shards, epochs or _MAX_DEFAULT_EPOCHS, job
            )
            return cls(model._native.with_document_topics(documents, job))
        if method == "auto" and epochs is None:
            method = _choose_method(documents, options, job)
        if method == "gibbs":
            return cls(_train_gibbs(documents, options, None, job))
        target_epochs = -(-_TARGET_BATCH_COUNT * batch_size // documents.document_count)
        epochs = epochs or min(target_epochs, _MAX_DEFAULT_EPOCHS)
        return cls(_train_online(documents, options, epochs, batch_size, job))

    def _run_distributed_epochs(
        self, executor: Executor, shards: Sequence[Corpus], epochs: int, job: Job
    ) -> Self:
        model = self
        for _ in range(epochs):
            count_shard = functools.partial(
                model.expected_counts, threads=job.threads, progress=False
            )
            model = model.updated(
                map_reduce_shards(executor, count_shard, shards, TopicCounts.merge, job)
            )
        return model


class AuthorTopics(TopicMixture, kind="author-topics"):
    """The author-topic model (Rosen-Zvi, Griffiths, Steyvers and Smyth 2004).

    Each word comes from one of its document's authors, and each author has a mixture of topics. A
    new document is treated as the work of a new author.

    Examples:
        >>> import fastnlp
        >>> texts = ["cat cat dog"] * 30 + ["car car bus"] * 10
        >>> authors = ["Ann"] * 30 + ["Bob"] * 10
        >>> fastnlp.AuthorTopics.train(texts, authors, topics=2, iterations=200).top_authors(1)
        [['Ann'], ['Bob']]
    """

    @classmethod
    def train(
        cls,
        source: DocumentSource,
        authors: StrPath | Corpus | Iterable[object],
        *,
        topics: int = 100,
        iterations: int = 1000,
        alpha: float | None = None,
        beta: float | None = None,
        seed: int = 0,
        memory: ByteSize | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        **word_options: Unpack[WordOptions],
    ) -> Self:
        """Trains a model by collapsed Gibbs sampling.

        Args:
            source: A path, a `Corpus`, an iterable of texts, or a matrix of counts. Each record or
                row is a document.
            authors: A name or a list of names for each document. It can also be a file or a
                `Corpus` with a record for each document, and semicolons or tabs between names.
            topics: The number of topics, up to 10,000.
            iterations: The number of sweeps.
            alpha: The prior of each topic for an author. None learns a value for each topic.
            beta: The prior of each word in a topic. None learns it.
            seed: The random seed.
            memory: The memory budget, such as "2GB". None means half of the machine's memory.
            threads: The maximum number of threads. None uses every core. Sampling uses one thread
                if any document has several authors.
            progress: Whether to show a progress bar. None shows one on a terminal.
            **word_options: The `WordOptions`, such as `stop_words` and `min_count`.

        Returns:
            The trained model.

        Raises:
            ValueError: A document has no author, the numbers of documents and of entries in
                `authors` differ, or training does not fit in `memory`.
        """
        options = _validate_gibbs_options(topics, seed, iterations, alpha, beta)
        job = Job(threads, progress, memory)
        author_index = _index_authors(authors)
        documents = read_documents(source, "counts", job, **word_options)
        return cls(_train_gibbs(documents, options, author_index, job))

    @classmethod
    def sweep(cls, *arguments: Any, **options: Any) -> NoReturn:
        """Is not supported, because a sweep has no authors for its documents.

        Args:
            *arguments: Ignored.
            **options: Ignored.

        Returns:
            It never returns.

        Raises:
            ValueError: Always.
        """
        raise ValueError("a sweep does not support authors; use LDA.sweep")

    @functools.cached_property
    def authors(self) -> tuple[str, ...]:
        """The name of each row of `author_topic`, in order of first appearance."""
        return tuple(self._native.list_authors())

    @property
    def author_topic(self) -> FloatArray:
        """A read-only author-by-topic matrix of p(topic | author)."""
        return self._get_topic_matrix("author_topic")

    def top_authors(self, k: int = 10) -> list[list[str]]:
        """Lists the authors with the highest proportion of each topic.

        Args:
            k: The number of authors for each topic.

        Returns:
            For each topic, the names by descending proportion.
        """
        top_ids = top_k_indices(self.author_topic.T, k)
        return [[self.authors[author_id] for author_id in ids] for ids in top_ids]

    def _get_sizes(self) -> dict[str, Any]:
        return super()._get_sizes() | {"authors": len(self.author_topic)}


class AuthorIndex(NamedTuple):
    """The distinct `names`, and for each document the indices of its authors in `names`."""

    names: list[str]
    document_authors: list[list[int]]


def _parse_names(entry: object) -> list[str]:
    """Returns the sorted, distinct names of one document, without empty and missing values."""
    values = entry if isinstance(entry, Iterable) and not isinstance(entry, str) else [entry]
    present = (
        value for value in values if isinstance(value, str) or str(value) not in _MISSING_VALUES
    )
    return sorted({str(value).strip() for value in present} - {""})


def _index_authors(authors: StrPath | Corpus | Iterable[object]) -> AuthorIndex:
    if isinstance(authors, str | os.PathLike):
        authors = Corpus(authors, format="lines")
    if isinstance(authors, Corpus):
        authors = (
            re.split("[;\t]", record) if isinstance(record, str) else record for record in authors
        )
    author_ids: dict[str, int] = {}
    document_authors = []
    for index, entry in enumerate(authors):
        if not (names := _parse_names(entry)):
            raise ValueError(
                Message(
                    t"document {index} has no author in {Parameter('authors')}; "
                    t"use a placeholder such as 'unknown'"
                )
            )
        document_authors.append([author_ids.setdefault(name, len(author_ids)) for name in names])
    return AuthorIndex(list(author_ids), document_authors)

"""Converts texts to the rows of a sparse matrix."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, Self, Unpack

from .. import _core
from .._internal.job import Job
from .._internal.sources import Source, resolve_texts, resolve_training_corpus
from .._internal.typing import ByteSize
from ..model import Model
from .options import FeatureOptions, Weighting, make_feature_extractor

if TYPE_CHECKING:
    from ..sparse import SparseMatrix


class Vectorizer(Model, kind="vectorizer", native=_core.Vectorizer):
    """Converts texts to sparse rows of weighted word and character n-grams.

    Create one with `train` or `fastnlp.load`.

    Args:
        native: The extension module's model.

    Examples:
        >>> import fastnlp
        >>> vectorizer = fastnlp.Vectorizer.train(["a fine film", "a dull film"], min_count=2)
        >>> vectorizer.vocabulary
        ('a', 'film')
        >>> vectorizer.transform(["film", "a play", "none"]).shape
        (3, 2)
    """

    _export_advice = "pass the result of transform to the other tool"

    def __init__(self, native: _core.Vectorizer) -> None:
        self._native = native

    @classmethod
    def train(
        cls,
        source: Source,
        *,
        weighting: Weighting = "tfidf",
        memory: ByteSize | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        **features: Unpack[FeatureOptions],
    ) -> Self:
        """Finds the features of a corpus and their document frequencies.

        Args:
            source: The texts. A `str` is a path.
            weighting: "counts", "binary", or "tfidf", which has logarithmic counts and rows with
                an L2 norm of 1.
            memory: The memory budget, in bytes or as a size such as "4GB". None uses the default.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one on a terminal.
            **features: `ngrams`, `char_ngrams`, `min_count`, `max_features`, `buckets`,
                `tokenizer` and `lowercase`; see `fastnlp.features.FeatureOptions`.

        Returns:
            The trained vectorizer.

        Raises:
            ValueError: An option is invalid, no feature remains, or `memory` is too small.
        """
        job = Job(threads, progress, memory)
        sources = resolve_training_corpus(source)
        extractor = make_feature_extractor(weighting, **features)
        return cls(_core.Vectorizer.train(sources, extractor, job))

    @functools.cached_property
    def vocabulary(self) -> tuple[str, ...]:
        """The column names in order of first occurrence. Character n-grams are in brackets."""
        return tuple(self._native.get_column_names(range(self._native.column_count)))

    def transform(
        self, texts: Source, *, threads: int | None = None, progress: bool | None = None
    ) -> SparseMatrix:
        """Converts texts to weighted rows.

        Args:
            texts: A source of texts. A `str` is one text.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            A matrix with a row for each text. Its `to_scipy()` shares the entries with SciPy.
        """
        from ..sparse import SparseMatrix

        arrays = self._native.transform(resolve_texts(texts), Job(threads, progress))
        return SparseMatrix(*arrays, self._native.column_count)

    def __repr__(self) -> str:
        column_count = self._native.column_count
        return f"<Vectorizer of {column_count:,} features, {self.options['weighting']}>"

    def _get_sizes(self) -> dict[str, Any]:
        return {"features": self._native.column_count}

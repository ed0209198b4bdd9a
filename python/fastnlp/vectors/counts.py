"""Co-occurrence counts, and the vectors from factorizing their PMI matrix."""

from __future__ import annotations

import functools
import io
import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypedDict, Unpack

from .. import _core
from .._internal.job import Job
from .._internal.sources import Source, resolve_training_corpus
from .._internal.typing import ByteSize, StrPath
from .._internal.validation import validate_choice, validate_float, validate_int
from .._preprocessor import TokenizerOption, get_model_tokenizer, make_preprocessor
from ..messages import Message, Parameter
from ..model import Counts
from .base import WordVectors
from .options import MAX_DIM, validate_context_options

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ..sparse import SparseMatrix


class CountingOptions(TypedDict, total=False):
    """The options that `PmiVectors.train` passes to `Cooccurrences.train`, which documents them."""

    window: int | None
    dynamic_window: bool
    sample: float
    min_count: int
    tokenizer: TokenizerOption
    lowercase: bool
    temp_dir: StrPath | None


class _CountArrays(NamedTuple):
    """The count of each word, and the matrix of integer weights in CSR form."""

    word_counts: NDArray[np.uint64]
    offsets: NDArray[np.uint64]
    columns: NDArray[np.uint32]
    weights: NDArray[np.uint64]


class Cooccurrences(Counts, kind="cooccurrences", native=_core.Cooccurrences):
    """The number of times that each word occurs in the window of each other word.

    `counts["cat", "the"]` is one entry, which is 0 for an unknown word. With `min_count=1` and
    `sample=0`, the counts of shards `merge` into exactly the counts of the entire corpus.

    Examples:
        >>> import fastnlp
        >>> counts = fastnlp.Cooccurrences.train(["the cat sat", "the cat"], window=1, min_count=1)
        >>> counts["the", "cat"], counts["the", "sat"]
        (2.0, 0.0)
    """

    def __init__(self, native: _core.Cooccurrences) -> None:
        self._native = native

    @classmethod
    def train(
        cls,
        source: Source,
        *,
        window: int | None = 5,
        dynamic_window: bool = True,
        sample: float = 0,
        min_count: int = 5,
        tokenizer: TokenizerOption = "whitespace",
        lowercase: bool = False,
        seed: int = 0,
        memory: ByteSize | None = None,
        temp_dir: StrPath | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Counts the pairs of nearby words in a corpus.

        Args:
            source: A path, a `Corpus`, or an iterable of texts or of token lists.
            window: The number of neighbors on each side of a word, or None for its entire record.
            dynamic_window: Whether to weight each neighbor by the probability that word2vec's
                dynamic window includes it.
            sample: The subsampling threshold, as in `Word2Vec.train`. 0 keeps every token.
            min_count: Rarer words are removed before windows are applied.
            tokenizer: How text is split: "whitespace", "words", "chars" or a `Tokenizer`.
            lowercase: Whether to convert text to lowercase.
            seed: The random seed of subsampling.
            memory: The memory budget, such as "2GB", beyond which counts go to disk. None means
                half of the machine's memory.
            temp_dir: The directory for temporary files. None uses the system's.
            threads: The maximum number of threads. None uses every core.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            The counts.

        Raises:
            ValueError: An option is out of range, or no word reaches `min_count`.
        """
        job = Job(threads, progress, memory, temp_dir)
        preprocessor = make_preprocessor(tokenizer, lowercase)
        options = validate_context_options(window, dynamic_window, sample, min_count, seed)
        sources = resolve_training_corpus(source)
        return cls(_core.Cooccurrences.train(sources, preprocessor, options, job))

    @classmethod
    def merge(
        cls,
        parts: Iterable[Cooccurrences],
        *,
        memory: ByteSize | None = None,
        temp_dir: StrPath | None = None,
        threads: int | None = None,
    ) -> Self:
        """Sums counts. `a + b` merges two.

        Args:
            parts: Counts that were made with the same options, apart from `seed`.
            memory: The memory budget, such as "2GB", beyond which counts go to disk. None means
                half of the machine's memory.
            temp_dir: The directory for temporary files. None uses the system's.
            threads: The maximum number of threads. None uses every core.

        Returns:
            The sum, over the union of the vocabularies.

        Raises:
            ValueError: `parts` is empty, or their options differ.
        """
        natives = [part._native for part in parts]
        return cls(_core.Cooccurrences.merge(natives, Job(threads, None, memory, temp_dir)))

    @functools.cached_property
    def vocabulary(self) -> Sequence[str]:
        """The word of each row and of each column, by descending count."""
        return tuple(self._native.list_words())

    def __getitem__(self, pair: tuple[str, str]) -> float:
        row, column = map(self._native.find_word, pair)
        if row is None or column is None:
            return 0.0
        arrays = self._arrays
        entries = slice(arrays.offsets[row], arrays.offsets[row + 1])
        weight = arrays.weights[entries][arrays.columns[entries] == column].sum()
        return float(weight) / self._adjacent_weight

    @property
    def matrix(self) -> SparseMatrix:
        """The counts, as a symmetric matrix of 32-bit floats."""
        from ..sparse import SparseMatrix

        arrays = self._arrays
        values = arrays.weights.astype("float32")
        values /= self._adjacent_weight
        return SparseMatrix(arrays.offsets, arrays.columns, values, len(arrays.word_counts))

    def ppmi(
        self,
        *,
        shift: float = 1,
        noise_exponent: float = 0.75,
        memory: ByteSize | None = None,
        threads: int | None = None,
    ) -> SparseMatrix:
        """Computes the shifted positive pointwise mutual information, max(0, PMI - ln `shift`).

        Args:
            shift: A positive number whose logarithm is subtracted from the PMI.
            noise_exponent: The power, from 0 to 4, to which the counts of contexts are raised.
            memory: The memory budget, such as "2GB". None means half of the machine's memory.
            threads: The maximum number of threads. None uses every core.

        Returns:
            A matrix with a row for each word and a column for each context word.

        Raises:
            ValueError: The matrix does not fit in `memory`.
        """
        from ..sparse import SparseMatrix

        offsets, columns, values = self._native.compute_ppmi(
            validate_float("shift", shift),
            _validate_exponent(noise_exponent),
            Job(threads, False, memory),
        )
        return SparseMatrix(offsets, columns, values, len(offsets) - 1)

    def export(self, path: StrPath, format: Literal["npz"] = "npz") -> None:
        """Writes `matrix` atomically, in the format of `scipy.sparse.load_npz`.

        The archive has an additional `vocabulary` entry, which is a JSON list of the words.

        Args:
            path: The file to write.
            format: Must be "npz".
        """
        import numpy as np

        validate_choice("format", format, ("npz",))
        matrix = self.matrix
        buffer = io.BytesIO()
        np.savez(
            buffer,
            format=b"csr",
            shape=matrix.shape,
            data=matrix.data,
            indices=matrix.indices.view(np.int32),
            indptr=matrix.indptr.view(np.int64),
            vocabulary=json.dumps(self.vocabulary),
        )
        _core.write_atomically(path, buffer.getvalue())

    def __repr__(self) -> str:
        return "<Cooccurrences of {words:,} words in {pairs:,} pairs>".format(**self._get_sizes())

    @functools.cached_property
    def _arrays(self) -> _CountArrays:
        import numpy as np

        return _CountArrays(
            word_counts=np.asarray(self._native.word_counts),
            offsets=np.asarray(self._native.offsets),
            columns=np.asarray(self._native.columns),
            weights=np.asarray(self._native.weights),
        )

    @functools.cached_property
    def _adjacent_weight(self) -> int:
        """The stored integer weight of one occurrence of two adjacent words."""
        return int(self.options["window"]) if self.options["dynamic_window"] else 1

    def _get_sizes(self) -> dict[str, Any]:
        return {"words": len(self._arrays.word_counts), "pairs": len(self._arrays.columns)}


def _validate_exponent(noise_exponent: float) -> float:
    return validate_float("noise_exponent", noise_exponent, allow_zero=True, max_value=4)


class PmiVectors(WordVectors, kind="pmi-vectors"):
    """Word vectors from the truncated SVD of shifted positive PMI (Levy and Goldberg 2014).

    Examples:
        >>> import fastnlp
        >>> texts = ["cats eat raw fish", "dogs eat raw meat", "cars need fuel"]
        >>> vectors = fastnlp.PmiVectors.train(texts, dim=8, window=1, min_count=1)
        >>> [word for word, _ in vectors.most_similar("cats", k=1)]
        ['dogs']
    """

    @classmethod
    def train(
        cls,
        source: Source | Cooccurrences,
        *,
        dim: int = 100,
        shift: float = 1,
        noise_exponent: float = 0.75,
        power: float = 0.5,
        iterations: int = 4,
        seed: int = 0,
        memory: ByteSize | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        **counting_options: Unpack[CountingOptions],
    ) -> Self:
        """Trains vectors on a corpus, or on existing counts.

        Args:
            source: A path, a `Corpus`, an iterable of texts or of token lists, or `Cooccurrences`.
            dim: The number of dimensions.
            shift: A positive number whose logarithm is subtracted from the PMI. It corresponds to
                `negative` in word2vec.
            noise_exponent: The power, from 0 to 4, to which the counts of contexts are raised.
            power: The vectors are U S^power, and the context vectors are V S^(1 - power).
            iterations: The number of iterations of the randomized SVD. More are slower and more
                accurate.
            seed: The random seed of subsampling and of the SVD.
            memory: The memory budget, such as "2GB". None means half of the machine's memory.
            threads: The maximum number of threads. None uses every core.
            progress: Whether to show a progress bar. None shows one on a terminal.
            **counting_options: For a corpus, the other options of `Cooccurrences.train`.

        Returns:
            The vectors.

        Raises:
            ValueError: No pair of words has positive PMI, the PMI matrix does not fit in `memory`,
                or a counting option is combined with existing counts.
        """
        options = {
            "shift": validate_float("shift", shift),
            "noise_exponent": _validate_exponent(noise_exponent),
            "dim": validate_int("dim", dim, 1, MAX_DIM),
            "power": validate_float("power", power, allow_zero=True, max_value=1),
            "iterations": validate_int("iterations", iterations, 0),
            "seed": validate_int("seed", seed, 0),
        }
        if not isinstance(source, Cooccurrences):
            source = Cooccurrences.train(
                source,
                seed=seed,
                memory=memory,
                threads=threads,
                progress=progress,
                **counting_options,
            )
        elif counting_options:
            parameter = Parameter(next(iter(counting_options)))
            raise ValueError(
                Message(t"{parameter} does not apply when the source is Cooccurrences")
            )
        ppmi = source.ppmi(
            shift=shift, noise_exponent=noise_exponent, memory=memory, threads=threads
        )
        if not len(ppmi.data):
            raise ValueError(
                Message(
                    t"no pair of words has positive PMI; "
                    t"use more text, or lower {Parameter('shift')}"
                )
            )
        words = source.vocabulary
        word_counts = source._arrays.word_counts.tolist()
        metadata = source.options | options
        preprocessor = make_preprocessor(get_model_tokenizer(source), source.options["lowercase"])
        del source  # Frees the counts before the SVD allocates its factors.
        left, singular_values, right = ppmi.svd(
            dim, iterations=iterations, seed=seed, threads=threads, progress=progress
        )
        matrix = (left * singular_values**power).ravel()
        context_matrix = (right * singular_values ** (1 - power)).ravel()
        return cls(
            _core.Vectors.from_arrays(
                cls._kind, words, matrix, context_matrix, word_counts, preprocessor, metadata
            )
        )

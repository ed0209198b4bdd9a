"""The base class of word vectors, whether they were trained here or read from a file."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from .. import _core
from .._internal.formats import detect_vector_format, is_model_file
from .._internal.job import Job
from .._internal.sources import Source, resolve_texts
from .._internal.typing import StrPath
from .._internal.validation import get_choices, validate_choice, validate_int
from .._preprocessor import TokenizerOption, make_preprocessor
from ..messages import Message, Parameter
from ..model import Model, open_model
from .options import AnalogyMethod, DecodingErrors, VectorFormat

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

    from .._core._vectors import VectorReadOptions
    from .._internal.arrays import FloatArray
    from .._internal.search import NeighborIndex, ScoredRows
    from .evaluation import Accuracy, Correlation, WordLookup
    from .questions import Questions

    # The rank of an array tells the type checker whether it is one query or several.
    type Vector = np.ndarray[tuple[int], np.dtype[np.float32]]
    type Matrix = np.ndarray[tuple[int, int], np.dtype[np.float32]]
    type _QueryVector = np.ndarray[tuple[int], np.dtype[np.number]] | Sequence[float]
    type _QueryMatrix = np.ndarray[tuple[int, int], np.dtype[np.number]] | Iterable[_QueryVector]

#: One word, or one word for each of several queries.
type Words = str | Iterable[str]
#: Words with their scores, by descending score.
type ScoredWords = list[tuple[str, float]]


class WordVectors(Model, kind="word-vectors", native=_core.Vectors):
    """A vector for each word of a vocabulary.

    `vectors["cat"]` is a vector, and `vectors[["cat", "dog"]]` is a matrix. A method that takes a
    word also takes a list of words, and then returns a result for each. An unknown word raises
    `KeyError`.

    Args:
        native: The extension's object. Use `from_arrays`, `load` or a subclass's `train` instead of
            the constructor.

    Examples:
        >>> import fastnlp
        >>> matrix = [[1, 0], [4, 3], [0, 1]]
        >>> vectors = fastnlp.WordVectors.from_arrays(["cat", "dog", "car"], matrix)
        >>> [(word, round(cosine, 2)) for word, cosine in vectors.most_similar("cat")]
        [('dog', 0.8), ('car', 0.0)]
    """

    def __init__(self, native: _core.Vectors) -> None:
        self._native = native

    @staticmethod
    def from_arrays(
        words: Iterable[str],
        matrix: ArrayLike,
        *,
        tokenizer: TokenizerOption = "whitespace",
        lowercase: bool = False,
    ) -> WordVectors:
        """Creates vectors from a copy of a matrix.

        Args:
            words: The distinct word of each row.
            matrix: A two-dimensional array of finite numbers.
            tokenizer: How `embed` splits text: "whitespace", "words", "chars" or a `Tokenizer`.
            lowercase: Whether to convert `words`, and the words of queries, to lowercase.

        Returns:
            The vectors, as 32-bit floats.

        Raises:
            ValueError: The shape does not match `words`, a value is not finite, or a word repeats.
        """
        import numpy as np

        words = list(words)
        rows = np.ascontiguousarray(matrix, np.float32)
        if rows.ndim != 2 or len(rows) != len(words) or not rows.size:
            raise ValueError(f"{len(words)} words need a row each, but the shape is {rows.shape}")
        if not np.isfinite(rows).all():
            raise ValueError("the matrix has values that are not finite")
        if lowercase and isinstance(tokenizer, str):
            words = [word.lower() for word in words]
        if len(set(words)) < len(words):
            [(word, count)] = Counter(words).most_common(1)
            raise ValueError(f"the words must be distinct, but {word!r} occurs {count} times")
        native = _core.Vectors.from_arrays(
            WordVectors._kind,
            words,
            rows.ravel(),
            context_matrix=np.empty(0, np.float32),
            word_counts=[],
            preprocessor=make_preprocessor(tokenizer, lowercase),
            metadata={"dim": rows.shape[1]},
        )
        return WordVectors(native)

    @staticmethod
    def load(
        path: StrPath,
        *,
        format: VectorFormat | None = None,
        limit: int | None = None,
        encoding: str | None = None,
        errors: DecodingErrors = "strict",
        tokenizer: TokenizerOption | None = None,
        lowercase: bool | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> WordVectors:
        """Opens a fastnlp file of vectors, or another tool's file, which may be compressed.

        Args:
            path: The file to read.
            format: "word2vec" (text, including `.vec`), "word2vec-binary" or "glove". None detects
                it from the start of the file.
            limit: The maximum number of words to read from the start of the file, or None for all.
            encoding: The encoding of a text file. None means UTF-8.
            errors: "strict" rejects a word that is not valid UTF-8, and "replace" replaces its
                invalid bytes.
            tokenizer: How `embed` splits text. None means "whitespace".
            lowercase: Whether to convert the file's words, and those of queries, to lowercase.
            threads: The maximum number of threads. None uses every core.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            The vectors. For a fastnlp file, they have the class that was saved.

        Raises:
            FormatError: The file is malformed, or holds another kind of model.
            ValueError: The file is a fastnlp file, and an option for other formats is set.
        """
        path = Path(path)
        if is_model_file(path):
            foreign_options = {
                "format": format,
                "limit": limit,
                "encoding": encoding,
                "tokenizer": tokenizer,
                "lowercase": lowercase,
            }
            for name, value in foreign_options.items():
                if value is not None:
                    raise ValueError(
                        Message(t"{Parameter(name)} does not apply to the fastnlp file {path}")
                    )
            if not isinstance(model := open_model(path), WordVectors):
                raise _core.FormatError(f"{path} holds a {type(model).__name__}, not word vectors")
            return model
        if (format_name := format or detect_vector_format(path, encoding)) is None:
            path.stat()  # Raises `FileNotFoundError` for a missing file.
            raise _core.FormatError(
                Message(
                    t"{path} does not start with a header of two sizes, or with a word and "
                    t"space-separated numbers; for a pipe, set {Parameter('format')}"
                )
            )
        validate_choice("errors", errors, get_choices(DecodingErrors))
        options: VectorReadOptions = {
            "format": validate_choice("format", format_name, get_choices(VectorFormat)),
            "limit": None if limit is None else validate_int("limit", limit, 1),
            "encoding": encoding,
            "replace_invalid_utf8": errors == "replace",
        }
        preprocessor = make_preprocessor(tokenizer or "whitespace", bool(lowercase))
        return WordVectors(_core.Vectors.read(path, options, preprocessor, Job(threads, progress)))

    def export(
        self,
        path: StrPath,
        format: VectorFormat = "word2vec",
        *,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        """Writes the vectors atomically in another tool's format, without rounding.

        Args:
            path: The file to write. An extension such as `.gz` selects compression.
            format: "word2vec" (text, including `.vec`), "word2vec-binary" or "glove".
            threads: The maximum number of threads. None uses every core.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Raises:
            ValueError: A word is empty or contains ASCII whitespace.
        """
        validate_choice("format", format, get_choices(VectorFormat))
        self._native.export(path, format, Job(threads, progress))

    @functools.cached_property
    def vocabulary(self) -> Sequence[str]:
        """The word of each row."""
        return tuple(self._native.list_words())

    @property
    def dim(self) -> int:
        """The number of dimensions of each vector."""
        return self._native.dim

    @functools.cached_property
    def matrix(self) -> Matrix:
        """The vectors, with a row for each word. It is a read-only view of the model's memory."""
        import numpy as np

        return np.asarray(self._native.matrix).reshape(-1, self.dim)

    @property
    def context_matrix(self) -> Matrix:
        """The context vectors from training, with a row for each word.

        Raises:
            ValueError: The vectors were not trained by fastnlp, or used the hierarchical loss.
        """
        import numpy as np

        values = np.asarray(self._native.context_matrix)
        if not values.size or self.options.get("loss") == "hierarchical":
            raise ValueError(
                "only vectors that fastnlp trained, with a loss other than hierarchical, "
                "have a context matrix"
            )
        return values.reshape(-1, self.dim)

    @property
    def counts(self) -> NDArray[np.uint64] | None:
        """The count of each word in the training text, or None if the counts are unknown."""
        import numpy as np

        return counts if (counts := np.asarray(self._native.word_counts)).size else None

    def index(self, word: str) -> int:
        """Looks up a word.

        Args:
            word: The word, which is converted to lowercase if the model does that.

        Returns:
            Its row in `matrix`.

        Raises:
            KeyError: The word is not in the vocabulary.
        """
        if (row := self._native.find_word(word)) is None:
            raise KeyError(word)
        return row

    @overload
    def __getitem__(self, words: str) -> Vector: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, words: Iterable[str]) -> Matrix: ...
    def __getitem__(self, words: Words) -> FloatArray:
        if isinstance(words, str):
            return self.matrix[self.index(words)]
        return self.matrix[self._find_rows(words)]

    def __contains__(self, word: object) -> bool:
        return self._native.find_word(word) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self.vocabulary)

    def __len__(self) -> int:
        return self._native.word_count

    @overload
    def embed(  # type: ignore[overload-overlap]
        self, text: str, *, threads: int | None = None, progress: bool | None = None
    ) -> Vector: ...
    @overload
    def embed(
        self, text: Source, *, threads: int | None = None, progress: bool | None = None
    ) -> Matrix: ...
    def embed(
        self, text: Source, *, threads: int | None = None, progress: bool | None = None
    ) -> FloatArray:
        """Averages the vectors of the known words of each text.

        Args:
            text: One text as a `str`, or a source of texts.
            threads: The maximum number of threads. None uses every core.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            A vector for a `str`, or a matrix with a row for each record of a source. A text with no
            known word gets zeros.
        """
        if (mean := self._native.embed_short_text(text)) is not None:
            return mean
        means = self._native.embed_sources(resolve_texts(text), Job(threads, progress))
        return means if isinstance(text, str) else means.reshape(-1, self.dim)

    @overload
    def similarity(self, first: str, second: str) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def similarity(self, first: Words, second: Words) -> FloatArray: ...
    def similarity(self, first: Words, second: Words) -> float | FloatArray:
        """Computes the cosine similarity of words.

        Args:
            first: A word, or a list of words.
            second: A word, or a list of the same length. One word is paired with each of a list.

        Returns:
            The cosine of two words, or an array with the cosine of each pair.

        Raises:
            KeyError: A word is not in the vocabulary.
            ValueError: The lists have different lengths.
        """
        import numpy as np

        from .._internal.search import normalize_rows

        first_units, second_units = (
            normalize_rows(self.matrix[rows]) for rows in self._broadcast_rows(first, second)
        )
        cosines: FloatArray = np.einsum("ij,ij->i", first_units, second_units)
        return float(cosines[0]) if isinstance(first, str) and isinstance(second, str) else cosines

    @overload
    def most_similar(  # type: ignore[overload-overlap]
        self, query: str | _QueryVector, k: int = 10, *, among: int | None = None
    ) -> ScoredWords: ...
    @overload
    def most_similar(
        self, query: Iterable[str] | _QueryMatrix, k: int = 10, *, among: int | None = None
    ) -> list[ScoredWords]: ...
    def most_similar(
        self, query: Words | _QueryVector | _QueryMatrix, k: int = 10, *, among: int | None = None
    ) -> ScoredWords | list[ScoredWords]:
        """Finds the exact nearest neighbors by cosine.

        Args:
            query: A word or a vector, or several as a list of words or a matrix. A query word is
                excluded from its own result.
            k: The maximum number of neighbors of each query.
            among: The number of rows to search, from the first. None searches all.

        Returns:
            Pairs of a word and its cosine, by descending cosine. For several queries, a list of
            such pairs for each.

        Raises:
            KeyError: A query word is not in the vocabulary.
            ValueError: A query vector does not have `dim` finite numbers.
        """
        import numpy as np

        queries: Any = [query] if isinstance(query, str) else query
        queries = queries if hasattr(queries, "shape") else list(queries)
        vectors: FloatArray
        if not len(queries) or isinstance(next(iter(queries)), str):
            is_single = isinstance(query, str)
            rows = self._find_rows(queries)
            vectors = self.matrix[rows]
            excluded = [[row] for row in rows]
        else:
            is_single = np.ndim(queries) == 1
            vectors = np.atleast_2d(np.asarray(queries, np.float32))
            if vectors.shape[1:] != (self.dim,) or not np.isfinite(vectors).all():
                raise ValueError(f"a query must be a word or {self.dim} finite numbers")
            excluded = [[]] * len(vectors)
        results = self._neighbor_index.find_nearest(
            vectors, excluded, validate_int("k", k, 1), self._resolve_row_count(among)
        )
        neighbors = self._convert_rows_to_words(results)
        return neighbors[0] if is_single else neighbors

    @overload
    def analogy(  # type: ignore[overload-overlap]
        self,
        a: str,
        b: str,
        c: str,
        k: int = 10,
        *,
        method: AnalogyMethod = "add",
        among: int | None = None,
    ) -> ScoredWords: ...
    @overload
    def analogy(
        self,
        a: Words,
        b: Words,
        c: Words,
        k: int = 10,
        *,
        method: AnalogyMethod = "add",
        among: int | None = None,
    ) -> list[ScoredWords]: ...
    def analogy(
        self,
        a: Words,
        b: Words,
        c: Words,
        k: int = 10,
        *,
        method: AnalogyMethod = "add",
        among: int | None = None,
    ) -> ScoredWords | list[ScoredWords]:
        """Completes the analogy "`a` is to `b` as `c` is to ...".

        Args:
            a: A word, or a list of words. A single word applies to every query.
            b: A word, or a list of the same length.
            c: A word, or a list of the same length.
            k: The maximum number of answers to each query.
            method: "add" (3CosAdd) scores by the cosine with b - a + c. "multiply" (3CosMul)
                multiplies and divides the three cosines.
            among: The number of rows to search, from the first. None searches all.

        Returns:
            Pairs of a word and its score, by descending score, without the three query words. If
            any argument is a list, a list of such pairs for each query.

        Raises:
            KeyError: A word is not in the vocabulary.
            ValueError: The lists have different lengths.
        """
        triples = list(zip(*self._broadcast_rows(a, b, c), strict=True))
        results = self._neighbor_index.solve_analogies(
            triples,
            validate_int("k", k, 1),
            self._resolve_row_count(among),
            _is_multiplicative(method),
        )
        answers = self._convert_rows_to_words(results)
        return answers[0] if all(isinstance(word, str) for word in (a, b, c)) else answers

    def evaluate_similarity(
        self, pairs: Questions, *, ignore_case: bool = True, among: int | None = 300_000
    ) -> Correlation:
        """Correlates cosines with human similarity scores.

        Args:
            pairs: A file, or a list, with two words and a score in each row.
            ignore_case: Whether a word matches the first word of the vocabulary that equals it
                apart from case.
            among: The number of words, from the first, that count as known. None means all.

        Returns:
            The correlations over the pairs whose words are both known.

        Raises:
            FormatError: The file has a malformed row, or no rows.
        """
        from .evaluation import score_similarities

        return score_similarities(pairs, self.matrix, self._make_word_lookup(ignore_case, among))

    def evaluate_analogies(
        self,
        questions: Questions,
        *,
        method: AnalogyMethod = "add",
        ignore_case: bool = True,
        among: int | None = 300_000,
    ) -> Accuracy:
        """Measures the accuracy of `analogy`.

        Args:
            questions: A file, or a list, with a, b, c and the answer in each row. A row `: name`
                starts a section.
            method: "add" (3CosAdd) or "multiply" (3CosMul).
            ignore_case: Whether a word matches the first word of the vocabulary that equals it
                apart from case.
            among: The number of words, from the first, that count as known. None means all.

        Returns:
            The accuracy over the questions whose words are all known, overall and by section.

        Raises:
            FormatError: The file has a malformed row, or no rows.
        """
        from .evaluation import score_analogies

        find_row = self._make_word_lookup(ignore_case, among)
        words = self.vocabulary[: self._resolve_row_count(among)]
        return score_analogies(
            questions, self._neighbor_index, find_row, words, _is_multiplicative(method)
        )

    def evaluate_synonyms(
        self, questions: Questions, *, ignore_case: bool = True, among: int | None = 300_000
    ) -> Accuracy:
        """Measures the accuracy on multiple-choice synonym questions. A tie counts as wrong.

        Args:
            questions: A file, or a list, with a word, its synonym and wrong choices in each row.
            ignore_case: Whether a word matches the first word of the vocabulary that equals it
                apart from case.
            among: The number of words, from the first, that count as known. None means all.

        Returns:
            The accuracy over the questions whose words are all known.

        Raises:
            FormatError: The file has a malformed row, or no rows.
        """
        from .evaluation import score_synonyms

        return score_synonyms(questions, self.matrix, self._make_word_lookup(ignore_case, among))

    def plot(self, words: Iterable[str], *, axes: Any = None) -> Any:
        """Plots words at the first two principal components of their unit vectors.

        Args:
            words: At least two words.
            axes: The Matplotlib axes to draw on. None creates a figure.

        Returns:
            The Matplotlib figure.

        Raises:
            ImportError: Matplotlib is not installed.
            KeyError: A word is not in the vocabulary.
            ValueError: There are fewer than two words.
        """
        from .plot import plot_words

        words = [words] if isinstance(words, str) else list(words)
        if len(words) < 2:
            raise ValueError(f"a plot needs a list of at least two words, not {words!r}")
        return plot_words(words, self[words], axes)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} words, {self.dim} dimensions>"

    @functools.cached_property
    def _neighbor_index(self) -> NeighborIndex:
        from .._internal.search import NeighborIndex

        return NeighborIndex(self.matrix)

    def _find_rows(self, words: Iterable[str]) -> list[int]:
        return [self.index(word) for word in words]

    def _broadcast_rows(self, *arguments: Words) -> list[list[int]]:
        """Returns the rows of each argument, with a single word repeated to match the lists."""
        resolved = [
            words if isinstance(words, str) else self._find_rows(words) for words in arguments
        ]
        lengths = {len(rows) for rows in resolved if isinstance(rows, list)} or {1}
        if len(lengths) > 1:
            raise ValueError(f"the lists of words must have equal lengths, not {sorted(lengths)}")
        [length] = lengths
        return [[self.index(rows)] * length if isinstance(rows, str) else rows for rows in resolved]

    def _resolve_row_count(self, among: int | None) -> int:
        return len(self) if among is None else min(validate_int("among", among, 1), len(self))

    def _make_word_lookup(self, ignore_case: bool, among: int | None) -> WordLookup:
        words = self.vocabulary[: self._resolve_row_count(among)]
        fold_case = str.upper if ignore_case or self.options["lowercase"] else str
        # The words are reversed so that the first of several equal keys is kept.
        rows = dict(zip(map(fold_case, reversed(words)), reversed(range(len(words))), strict=True))
        return lambda word: rows.get(fold_case(word))

    def _convert_rows_to_words(self, results: Iterable[ScoredRows]) -> list[ScoredWords]:
        return [
            [(self._native.get_word(row), score) for row, score in result] for result in results
        ]

    def _get_sizes(self) -> dict[str, Any]:
        return {"words": len(self)}


def _is_multiplicative(method: AnalogyMethod) -> bool:
    return validate_choice("method", method, get_choices(AnalogyMethod)) == "multiply"

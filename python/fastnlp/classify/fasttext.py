"""fastText's classifier."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Self

from .. import _core
from .._internal.job import Job
from .._internal.labels import ClassWeight, make_targets, resolve_labeled_corpus
from .._internal.sources import Source, resolve_texts
from .._internal.typing import ByteSize, StrPath
from .._internal.validation import get_choices, validate_choice, validate_float, validate_int
from .._preprocessor import TokenizerOption, make_preprocessor
from ..features import NgramSizes, validate_ngram_sizes
from ..messages import Message, Parameter
from .base import Classifier

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from .._core._classify import FastTextOptions
    from .._internal.arrays import FloatArray

type Loss = Literal["softmax", "ova", "hs"]


class WordVectorsLike(Protocol):
    """What training reads from a `fastnlp.WordVectors`."""

    @property
    def vocabulary(self) -> Iterable[str]:
        """The words, in row order."""

    @property
    def matrix(self) -> FloatArray:
        """An array of words x dimensions."""


class PretrainedVectors(NamedTuple):
    """Initial word vectors, in the form that the extension module takes."""

    words: list[str]
    #: Flat and row-major.
    matrix: FloatArray


class FastText(Classifier, kind="fasttext", native=_core.FastText):
    """A linear classifier over the mean vector of a text's words, subwords and word n-grams.

    `fastnlp.load` opens fastText's `.bin` and `.ftz` files. Labels lose their `__label__` prefix.

    Args:
        native: The extension module's model.

    Examples:
        >>> import fastnlp
        >>> model = fastnlp.FastText.train(["a fine film", "a dull film"], ["pos", "neg"])
        >>> model.predict("rather dull")
        'neg'
        >>> model.embed("a film").shape
        (16,)
    """

    def __init__(self, native: _core.FastText) -> None:
        super().__init__(native.to_classifier())
        self._native = native

    @classmethod
    def train(
        cls,
        source: Source,
        labels: Iterable[object] | None = None,
        *,
        label: str | int | None = None,
        dim: int | None = None,
        epochs: int | None = None,
        learning_rate: float | None = None,
        ngrams: int = 2,
        char_ngrams: NgramSizes = None,
        buckets: int = 2_000_000,
        loss: Loss = "softmax",
        min_count: int = 1,
        vectors: WordVectorsLike | None = None,
        weights: ArrayLike | None = None,
        class_weight: ClassWeight = None,
        tokenizer: TokenizerOption = "words",
        lowercase: bool = True,
        seed: int = 0,
        memory: ByteSize | None = None,
        temp_dir: StrPath | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Trains a model by SGD. The result does not depend on `threads`.

        Args:
            source: A labeled file, or texts if `labels` is set. A `str` is a path.
            labels: The label of each text, or a list of its labels. None reads the labels from the
                file.
            label: The column or field of the labels in the file, or their prefix in plain lines.
                None detects it.
            dim: The vector dimension. None uses that of `vectors`, or else the number of labels
                rounded up to a multiple of 16, and at most 112.
            epochs: The number of passes over the texts. None uses enough for 100,000 updates, but
                from 5 to 50.
            learning_rate: The initial rate of fastText's plain SGD, which needs more epochs. None
                selects adaptive updates, in which rare features learn faster.
            ngrams: The maximum size of word n-grams.
            char_ngrams: The sizes of subwords in characters, such as (2, 4). None disables them.
            buckets: The number of hash buckets for word n-grams and subwords.
            loss: "softmax"; "ova" (one-vs-all) for independent labels; or "hs" (hierarchical
                softmax) for very many labels.
            min_count: A word with fewer occurrences has no vector, apart from its subwords.
            vectors: `WordVectors` with which to initialize the words' vectors, or None.
            weights: The sample weight of each text. None gives each the weight 1.
            class_weight: "balanced" gives every class the same total weight. A mapping has a
                factor for each label. None leaves the weights unchanged.
            tokenizer: "words", "whitespace", "chars" or a subword `Tokenizer`.
            lowercase: Whether to convert text to lowercase.
            seed: The seed for initialization and shuffling.
            memory: The memory budget, in bytes or as a size such as "4GB". None uses the default.
            temp_dir: The directory for data that exceeds `memory`. None uses the system's.
            threads: The number of threads that read the texts. None uses all available cores.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            The trained model.

        Raises:
            ValueError: An option or a label is invalid, there are fewer than two classes, the
                vectors exceed `memory`, or training diverges.
        """
        pretrained = None
        if vectors is not None:
            matrix = vectors.matrix
            if dim not in (None, matrix.shape[1]):
                name = Parameter("dim", quoted=False)
                raise ValueError(
                    Message(t"{name} is {dim}, but the vectors have {matrix.shape[1]}")
                )
            dim = matrix.shape[1]
            pretrained = PretrainedVectors(list(vectors.vocabulary), matrix.ravel())
        if learning_rate is not None:
            learning_rate = validate_float("learning_rate", learning_rate, max_value=1e6)
        options: FastTextOptions = {
            "dim": None if dim is None else validate_int("dim", dim, 1, 2**16),
            "epochs": None if epochs is None else validate_int("epochs", epochs, 1, 1_000_000),
            "learning_rate": learning_rate,
            "ngrams": validate_int("ngrams", ngrams, 1, 32),
            "char_ngrams": validate_ngram_sizes("char_ngrams", char_ngrams),
            "buckets": validate_int("buckets", buckets, 1, 2**28),
            "loss": validate_choice("loss", loss, get_choices(Loss)),
            "min_count": validate_int("min_count", min_count, 1),
            "seed": validate_int("seed", seed, 0),
        }
        corpus = resolve_labeled_corpus(source, labels, label)
        preprocessor = make_preprocessor(tokenizer, lowercase)
        targets = make_targets(corpus.labels, weights, class_weight)
        job = Job(threads, progress, memory, temp_dir)
        classifier = cls(
            _core.FastText.train(corpus.sources, preprocessor, targets, pretrained, options, job)
        )
        classifier._warn_of_similar_labels()
        return classifier

    @functools.cached_property
    def vocabulary(self) -> tuple[str, ...]:
        """The words that have a vector, most frequent first."""
        return tuple(self._native.list_words())

    @property
    def history(self) -> list[float]:
        """The mean loss of each epoch. It is empty for a model from fastText's file."""
        return list(self.options["history"])

    def embed(
        self, text: Source, *, threads: int | None = None, progress: bool | None = None
    ) -> FloatArray:
        """Computes the mean vector of a text's features.

        Args:
            text: One text, or a source of texts.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            A vector for one text, or else an array with a row for each record.
        """
        if isinstance(text, str):
            return self._native.embed_text(text, False)
        vectors = self._native.embed_source(resolve_texts(text), Job(threads, progress))
        return vectors.reshape(-1, self._native.dim)

    def export(self, path: StrPath, format: str = "fasttext", *, prepared: bool = False) -> None:
        """Writes a `.bin` file for fastText, or the `.ftz` file that was loaded.

        Args:
            path: The file to write.
            format: "fasttext".
            prepared: fastText splits only at whitespace and preserves case. To export a model
                with other preprocessing, set this, and give fastText text that is preprocessed
                in the same way.

        Raises:
            ValueError: The model's preprocessing differs from fastText's and `prepared` is not
                set, or a label contains whitespace.
        """
        validate_choice("format", format, ("fasttext",))
        options = self.options
        if not prepared and (options["tokenizer"], options["lowercase"]) != ("whitespace", False):
            raise ValueError(
                Message(
                    t"fastText splits only at whitespace and preserves case, so its predictions "
                    t"would differ; train with {Parameter('tokenizer', 'whitespace')} and "
                    t"{Parameter('lowercase', False)}"
                )
            )
        self._native.export(path, Job())

    def __repr__(self) -> str:
        return "<FastText of {labels} labels and {words:,} words in {dim} dimensions>".format(
            **self._get_sizes()
        )

    def _get_sizes(self) -> dict[str, Any]:
        return {
            "labels": len(self.labels),
            "words": self._native.word_count,
            "dim": self._native.dim,
            "quantised": self._native.is_quantized,
        }

"""Phrase-based translation (Koehn, Och and Marcu 2003)."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypedDict, Unpack

from .. import _core
from .._internal.job import Job
from .._internal.sources import resolve_training_corpus
from .._internal.typing import ByteSize, StrPath
from .._internal.validation import validate_choice, validate_int
from .._preprocessor import TokenizerOption, get_model_tokenizer
from ..align import Aligner, LinkSelection
from ..bitext import Bitext, Pairs, read_bitext_sides, resolve_bitext
from ..lm import CompactLM, NgramLM
from ..messages import Message, Parameter
from .base import Translator

if TYPE_CHECKING:
    from .._core._translate import DecoderOptions, Hypothesis

#: The features of a score, in the order of the core's feature vector, with their untuned weights.
_DEFAULT_WEIGHTS = {
    "language": 0.5,
    "channel": 0.2,
    "channel_words": 0.2,
    "direct": 0.2,
    "direct_words": 0.2,
    "words": 1.0,
    "phrases": 0.0,
    "distortion": -0.3,
    "unknown": -100.0,
}
_DEFAULT_BEAM = 200
_DEFAULT_DISTORTION_LIMIT = 6
_DEFAULT_CHOICES = 20
_TUNING_N_BEST_SIZE = 50


class _FeatureWeights(TypedDict, total=False):
    language: float
    channel: float
    channel_words: float
    direct: float
    direct_words: float
    words: float
    phrases: float
    distortion: float
    unknown: float


class Translation(NamedTuple):
    """One entry of an n-best list.

    Attributes:
        text: The translation.
        score: The weighted sum of `parts`.
        parts: The value of each feature, with the keys of `NoisyChannel.weights`.
        spans: The (start, end) source positions of each phrase, in the order of the translation.
    """

    text: str
    score: float
    parts: dict[str, float]
    spans: list[tuple[int, int]]


def _resolve_preprocessing(
    tokenizer: TokenizerOption | None, lowercase: bool | None, models: list[Any]
) -> dict[str, Any]:
    """Returns `tokenizer` and `lowercase`, which default to and must equal those of `models`."""
    model_settings = [(get_model_tokenizer(model), model.options["lowercase"]) for model in models]
    defaults: tuple[TokenizerOption, bool] = model_settings[0] if models else ("whitespace", False)
    default_tokenizer, default_lowercase = defaults
    tokenizer = tokenizer or default_tokenizer
    lowercase = default_lowercase if lowercase is None else bool(lowercase)
    if any(settings != (tokenizer, lowercase) for settings in model_settings):
        raise ValueError(
            Message(
                t"{Parameter('aligner')} and {Parameter('lm')} must have the same tokenizer and "
                t"case, which {Parameter('tokenizer')} and {Parameter('lowercase')} must match"
            )
        )
    return {"tokenizer": tokenizer, "lowercase": lowercase}


class NoisyChannel(Translator, kind="noisy-channel"):
    """A phrase-based translator. Create one with `train` or `fastnlp.load`.

    It translates f into the e with the highest weighted sum of features, which include ln p(e) and
    ln p(f | e). A word that is not in the phrase table is copied to the output.

    Args:
        phrase_table: The phrase table in the extension module.
        lm: The language model of the target language.
        weights: The weight of each feature.

    Examples:
        >>> import fastnlp
        >>> pairs = [("ein hund", "a dog"), ("eine katze", "a cat"), ("der hund", "the dog")]
        >>> lm = fastnlp.NgramLM.train([e for _, e in pairs], order=2, smoothing="add-k")
        >>> fastnlp.NoisyChannel.train(pairs, lm=lm).translate("der hund")
        'the dog'
    """

    def __init__(
        self, phrase_table: _core.PhraseTable, lm: CompactLM, weights: Mapping[str, float]
    ) -> None:
        self._phrase_table = phrase_table
        self._lm = lm
        self._weights = {name: float(weights[name]) for name in _DEFAULT_WEIGHTS}
        if not all(
            math.isfinite(weight) and abs(weight) < 1e9 for weight in self._weights.values()
        ):
            raise ValueError(f"weights must be between -1e9 and 1e9, not {self._weights}")

    @classmethod
    def train(
        cls,
        bitext: Pairs,
        *,
        aligner: Aligner | None = None,
        lm: NgramLM | CompactLM | None = None,
        phrase_length: int = 5,
        symmetrize: LinkSelection = "grow-diag-final-and",
        validation: Pairs | None = None,
        tokenizer: TokenizerOption | None = None,
        lowercase: bool | None = None,
        memory: ByteSize | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Extracts the phrase table of a bitext.

        Args:
            bitext: The sentence pairs. Their sources are f, and their targets are e.
            aligner: The word aligner. None trains an HMM on `bitext`.
            lm: The language model. None trains a 5-gram model on the targets of `bitext`.
            phrase_length: The maximum number of words on each side of a phrase pair, from 1 to
                32. With 1, the model translates word by word.
            symmetrize: How the aligner's links are selected, as in `Aligner.align`.
            validation: Sentence pairs to tune the weights on. None keeps the default weights.
            tokenizer: "whitespace", "words", "chars" or a subword `Tokenizer`. None means that of
                `aligner` or `lm`, or else "whitespace".
            lowercase: Whether text is lowercased. None follows `aligner` or `lm`, or means False.
            memory: The memory budget, in bytes or such as "4GB". None means half of the memory.
            threads: The number of threads. None means all cores.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            The translator.

        Raises:
            ValueError: `aligner`, `lm`, `tokenizer` and `lowercase` disagree, the bitext has no
                phrase pairs, or the table exceeds `memory`.
        """
        job = Job(threads, progress, memory)
        phrase_length = validate_int("phrase_length", phrase_length, 1, 32)
        models = [model for model in (aligner, lm) if model is not None]
        options = _resolve_preprocessing(tokenizer, lowercase, models)
        options |= {"memory": memory, "threads": threads, "progress": progress}
        sources, targets = read_bitext_sides(bitext, job, resolve_training_corpus)
        if aligner is None:
            aligner = Aligner.train(Bitext(iter(sources), iter(targets)), **options)
        spec = resolve_bitext(Bitext(sources, targets))
        decoding = aligner._resolve_decoding(symmetrize)
        table = _core.PhraseTable.from_bitext(spec, aligner._native, decoding, phrase_length, job)
        if lm is None:
            lm = NgramLM.train(filter(None, targets), **options)
        if isinstance(lm, NgramLM):
            lm = CompactLM(_core.BinaryModel.build_probing(lm._native, job))
        if not isinstance(lm, CompactLM):
            parameter = Parameter("lm", quoted=False)
            raise ValueError(
                Message(t"{parameter} must be an n-gram model, not a {type(lm).__name__}")
            )
        model = cls(table, lm, _DEFAULT_WEIGHTS)
        if validation is None:
            return model
        return model.tuned(validation, threads=threads, progress=progress)

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each feature, by name."""
        return dict(self._weights)

    def with_weights(self, **weights: Unpack[_FeatureWeights]) -> Self:
        """Returns a translator with the same tables and with some weights replaced.

        Args:
            **weights: The new weights, by the names in `weights`.

        Returns:
            The new translator.

        Raises:
            ValueError: A name is unknown, or a weight is not between -1e9 and 1e9.
        """
        for name in weights:
            validate_choice("a weight's name", name, _DEFAULT_WEIGHTS)
        merged: dict[str, Any] = {**self._weights, **weights}
        return type(self)(self._phrase_table, self._lm, merged)

    def tuned(
        self,
        bitext: Pairs,
        *,
        rounds: int = 6,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Tunes the weights for BLEU, by minimum error rate training (Och 2003).

        Args:
            bitext: Sentence pairs that are not in the training data.
            rounds: The number of times that `bitext` is decoded and the weights are optimized.
            threads: The number of threads. None means all cores.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            A translator with the weights that gave the highest BLEU.

        Raises:
            ValueError: The bitext is empty.
        """
        # This module imports NumPy, which translating does not need.
        from .tuning import Candidate, tune_weights

        job = Job(threads, progress)
        rounds = validate_int("rounds", rounds, 1)
        sources, targets = read_bitext_sides(bitext, job)
        if not any(sources):
            raise ValueError("the bitext to tune on is empty")

        def decode_sources(weights: list[float]) -> list[list[Candidate]]:
            n_best_lists = self._with_weight_vector(weights)._decode_texts(
                sources, _TUNING_N_BEST_SIZE, job
            )
            return [
                [
                    Candidate(tuple(self._lm.tokenize(entry["text"])), tuple(entry["features"]))
                    for entry in n_best
                ]
                for n_best in n_best_lists
            ]

        references = list(map(self._lm.tokenize, targets))
        best_weights = tune_weights(decode_sources, references, [*self._weights.values()], rounds)
        return self._with_weight_vector(best_weights)

    def n_best(
        self,
        text: str,
        k: int = 10,
        *,
        beam: int = _DEFAULT_BEAM,
        distortion_limit: int = _DEFAULT_DISTORTION_LIMIT,
        choices: int = _DEFAULT_CHOICES,
    ) -> list[Translation]:
        """Returns the best distinct translations of one text.

        Args:
            text: The source sentence.
            k: The maximum number of translations.
            beam: The number of hypotheses that are scored for each number of covered source words.
            distortion_limit: The maximum jump in source words, up to 63. With 0, phrases are
                translated in their source order.
            choices: The maximum number of translations that are considered per source phrase.

        Returns:
            The translations, best first.
        """
        k = validate_int("k", k, 1, 100_000)
        (n_best,) = self._decode_texts([text], k, Job(1, False), beam, distortion_limit, choices)
        return [
            Translation(
                text=entry["text"],
                score=entry["score"],
                parts=dict(zip(_DEFAULT_WEIGHTS, entry["features"], strict=True)),
                spans=entry["spans"],
            )
            for entry in n_best
        ]

    def export(self, path: StrPath, format: str = "moses") -> None:
        """Writes the phrase table in the Moses text format.

        Args:
            path: The output file, which is compressed if its extension indicates it.
            format: "moses", the only format.

        Raises:
            ValueError: A word contains `|` or white space.
        """
        validate_choice("format", format, ("moses",))
        self._phrase_table.export_moses(path, Job())

    def __repr__(self) -> str:
        """Returns the size of the phrase table and the order of the language model."""
        entry_count = self._phrase_table.entry_count
        return f"<NoisyChannel: {entry_count:,} phrase pairs, {self._lm.order}-grams>"

    def _with_weight_vector(self, weights: list[float]) -> Self:
        named_weights = dict(zip(_DEFAULT_WEIGHTS, weights, strict=True))
        return type(self)(self._phrase_table, self._lm, named_weights)

    def _decode_texts(
        self,
        texts: list[str],
        k: int,
        job: Job,
        beam: int = _DEFAULT_BEAM,
        distortion_limit: int = _DEFAULT_DISTORTION_LIMIT,
        choices: int = _DEFAULT_CHOICES,
    ) -> list[list[Hypothesis]]:
        options: DecoderOptions = {
            "weights": [*self._weights.values()],
            "beam_size": validate_int("beam", beam, 1),
            "distortion_limit": validate_int("distortion_limit", distortion_limit, 0, 63),
            "table_limit": validate_int("choices", choices, 1),
        }
        return self._phrase_table.translate_texts(self._lm._native, texts, options, k, job)

    def _translate(self, texts: list[str], job: Job, **options: int) -> list[str]:
        return [n_best[0]["text"] for n_best in self._decode_texts(texts, 1, job, **options)]

    def _get_sizes(self) -> dict[str, Any]:
        return {"phrases": self._phrase_table.entry_count, "ngrams": self._lm.sizes}

    def _to_archive(self) -> _core.ModelArchive:
        parts = [("phrases", self._phrase_table.to_archive()), ("lm", self._lm._to_archive())]
        return _core.ModelArchive(self._kind, {"weights": self._weights}, parts)

    @classmethod
    def _from_archive(cls, archive: _core.ModelArchive) -> Self:
        phrase_table = _core.PhraseTable(archive.get_part("phrases"))
        lm = CompactLM._from_archive(archive.get_part("lm"))
        try:
            return cls(phrase_table, lm, archive.get_options()["weights"])
        except (KeyError, TypeError, ValueError) as error:
            raise _core.FormatError(f"the stored weights are corrupt: {error}") from None

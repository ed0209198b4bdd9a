"""Linear mixtures of language models."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from .. import _core
from .._internal.job import Job
from .._internal.sources import Source, resolve_corpus
from .._internal.specs import BatchesSpec, SourceSpec
from .._internal.validation import validate_float, validate_int
from ..messages import Message, Parameter
from ..model import restore_model
from .base import LanguageModel, ScoresCallback
from .ngram import NgramLM

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

#: EM stops when no weight changes by this much.
_EM_TOLERANCE = 1e-7
#: With a weight of 0, the words that only that model has would be impossible.
_MIN_TUNED_WEIGHT = 1e-9


class _ComponentScores(NamedTuple):
    """The scores that the components give to the tokens of one batch."""

    #: The scores of the first component, which supply the boundaries of the records.
    first_scores: _core.Scores
    #: A models x tokens array.
    log_probs: NDArray[np.float64]
    #: The highest order that any component matched.
    orders: NDArray[np.uint8]
    #: Whether the token is out of vocabulary for every component.
    oov: NDArray[np.bool_]


class MixtureLM(LanguageModel, kind="mixture-lm"):
    """A linear interpolation of language models.

    Its vocabulary is the union of theirs. A model contributes 0 to a word that is only in the
    vocabularies of other models, so the mixture sums to 1.

    Args:
        models: One or more language models with the same `tokenizer` and `lowercase`.
        weights: One positive weight for each model; they are normalized to sum to 1. None gives
            equal weights. `tune` learns them from held-out text.

    Attributes:
        models: The component models.
        weights: The normalized weights.

    Raises:
        ValueError: There are no models, the number of weights differs from the number of models,
            the models preprocess text differently, or the scores of one are not probabilities.

    Examples:
        >>> import fastnlp
        >>> first = fastnlp.NgramLM.train(["a b"], order=1, smoothing="add-k")
        >>> second = fastnlp.NgramLM.train(["c d"], order=1, smoothing="add-k")
        >>> mixture = fastnlp.MixtureLM([first, second], weights=[3, 1])
        >>> mixture.weights
        (0.75, 0.25)
        >>> mixture.log_prob("a") > mixture.log_prob("c")
        True
    """

    _export_advice = (
        "ARPA can only approximate a mixture, so export to_ngram() instead, "
        "which `fastnlp lm mix --merge` makes"
    )

    def __init__(
        self, models: Iterable[LanguageModel], weights: Iterable[float] | None = None
    ) -> None:
        self.models = tuple(models)
        if not self.models or not all(isinstance(model, LanguageModel) for model in self.models):
            raise ValueError("a mixture needs one or more language models")
        self.weights = _normalize_weights(weights, len(self.models))
        expected = self.models[0]._get_preprocessing()
        for model in self.models:
            model._check_normalized()
            if (actual := model._get_preprocessing()) != expected:
                raise ValueError(
                    "the models of a mixture must have the same preprocessing, but one has the "
                    f"tokenizer and lowercase options {expected} and another has {actual}"
                )

    @classmethod
    def tune(
        cls,
        models: Iterable[LanguageModel],
        held_out: Source,
        *,
        iterations: int = 500,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Learns the weights that minimize the perplexity of held-out text, by EM.

        Args:
            models: One or more language models with the same `tokenizer` and `lowercase`.
            held_out: A corpus that the models were not trained on. A `str` is a path.
            iterations: The maximum number of EM iterations.
            threads: The number of threads. None uses every core that the process may use.
            progress: Whether to show a progress bar. None shows one if stderr is a terminal.

        Returns:
            The mixture with the learned weights.

        Raises:
            ValueError: The models cannot be mixed, or `held_out` has no tokens.
        """
        import numpy as np

        mixture = cls(models)
        iterations = validate_int("iterations", iterations, 1)
        source_specs = resolve_corpus(held_out)
        batches = mixture._score_components(source_specs, True, True, Job(threads, progress))
        log_probs = np.hstack(
            [np.empty((len(mixture.models), 0)), *(batch.log_probs for batch in batches)]
        )
        log_probs = log_probs[:, np.isfinite(log_probs).any(axis=0)]
        if log_probs.size == 0:
            raise ValueError("the held-out corpus is empty: it has no tokens to tune on")
        likelihoods = np.exp(log_probs - log_probs.max(axis=0))
        weights = np.array(mixture.weights)
        for _ in range(iterations):
            previous_weights = weights
            mixed = np.einsum("m,mt->t", weights, likelihoods)
            weights = weights * np.einsum("mt,t->m", likelihoods, 1 / mixed) / len(mixed)
            if np.abs(weights - previous_weights).max() < _EM_TOLERANCE:
                break
        return cls(mixture.models, np.maximum(weights, _MIN_TUNED_WEIGHT).tolist())

    def to_ngram(self, *, threads: int | None = None, progress: bool | None = None) -> NgramLM:
        """Merges the components into one back-off model, which is faster and can be exported.

        Args:
            threads: The number of threads. None uses every core that the process may use.
            progress: Whether to show a progress bar. None shows one if stderr is a terminal.

        Returns:
            A model that has the mixture's probability for each n-gram that any component stores,
            and an approximation for all other n-grams.

        Raises:
            ValueError: A component is not an `NgramLM`.
        """
        natives = []
        for model in self.models:
            if not isinstance(model, NgramLM):
                raise ValueError(f"only n-gram models merge into one, and {model!r} is not one")
            natives.append(model._native)
        return NgramLM(_core.NgramModel.mix(natives, list(self.weights), Job(threads, progress)))

    @functools.cached_property
    def vocabulary(self) -> Sequence[str]:
        """`<unk>`, `<s>`, `</s>`, and then the words of all components."""
        return tuple(dict.fromkeys(word for model in self.models for word in model.vocabulary))

    def __contains__(self, word: str) -> bool:
        """Returns whether `word` is in the vocabulary of any component."""
        return any(word in model for model in self.models)

    def tokenize(self, text: str | Sequence[str]) -> list[str]:
        """Applies the components' preprocessing to one text.

        Args:
            text: A text, or a sequence of tokens.

        Returns:
            The tokens that the model scores.
        """
        return self.models[0].tokenize(text)

    def __repr__(self) -> str:
        terms = (
            f"{weight:.3g} {model!r}"
            for model, weight in zip(self.models, self.weights, strict=True)
        )
        return f"<MixtureLM {' + '.join(terms)}>"

    def _score_components(
        self, source_specs: Iterable[SourceSpec], bos: bool, eos: bool, job: Job
    ) -> Iterator[_ComponentScores]:
        """Reads the source once, and yields the scores of all components for each batch."""
        import numpy as np

        for batches in _core.Reader(source_specs, job):
            scores_by_model: list[list[_core.Scores]] = [[] for _ in self.models]
            for model, model_scores in zip(self.models, scores_by_model, strict=True):
                model_job = Job(job.threads, False)
                model._score_source(
                    [BatchesSpec(batches)], bos, eos, model_scores.append, model_job
                )
            for batch_scores in zip(*scores_by_model, strict=True):
                columns = [scores.get_token_columns() for scores in batch_scores]
                log_probs = np.array([column["log_probs"] for column in columns])
                orders = np.array([column["orders"] for column in columns])
                oov_by_model = np.array([column["oov"] for column in columns])
                oov = np.logical_and.reduce(oov_by_model)
                log_probs[oov_by_model & ~oov] = -np.inf
                yield _ComponentScores(batch_scores[0], log_probs, orders.max(axis=0), oov)

    def _score_source(
        self,
        source_specs: Iterable[SourceSpec],
        bos: bool,
        eos: bool,
        callback: ScoresCallback,
        job: Job,
    ) -> None:
        import numpy as np

        weights = np.array(self.weights)[:, None]
        for batch in self._score_components(source_specs, bos, eos, job):
            with np.errstate(divide="ignore"):
                log_probs = np.log((weights * np.exp(batch.log_probs)).sum(axis=0))
            callback(batch.first_scores.replace(log_probs, batch.orders, batch.oov))

    @functools.cached_property
    def _id_maps(self) -> list[NDArray[np.intp]]:
        """For each component, the id in the mixture's vocabulary of each of its words."""
        import numpy as np

        word_ids = {word: word_id for word_id, word in enumerate(self.vocabulary)}
        return [np.array([word_ids[word] for word in model.vocabulary]) for model in self.models]

    def _compute_distribution(self, context: list[str], bos: bool) -> NDArray[np.float32]:
        return self._make_incremental_predictor(bos)(context)

    def _make_incremental_predictor(self, bos: bool) -> Callable[[list[str]], NDArray[np.float32]]:
        import numpy as np

        predictors = [model._make_incremental_predictor(bos) for model in self.models]

        def compute_distribution(context: list[str]) -> NDArray[np.float32]:
            mixed = np.zeros(len(self.vocabulary), np.float32)
            for predictor, weight, ids in zip(predictors, self.weights, self._id_maps, strict=True):
                mixed[ids] += weight * predictor(context)
            return mixed

        return compute_distribution

    def _get_preprocessing(self) -> tuple[object, bool]:
        return self.models[0]._get_preprocessing()

    def _detokenize(self, tokens: list[str]) -> str:
        return self.models[0]._detokenize(tokens)

    def _get_sizes(self) -> dict[str, Any]:
        return {"models": [model._get_sizes() for model in self.models]}

    def _to_archive(self) -> _core.ModelArchive:
        options = {"weights": self.weights}
        parts = [(str(index), model._to_archive()) for index, model in enumerate(self.models)]
        return _core.ModelArchive(self._kind, options, parts)

    @classmethod
    def _from_archive(cls, archive: _core.ModelArchive) -> Self:
        try:
            weights = archive.get_options()["weights"]
            models: list[Any] = [
                restore_model(archive.get_part(str(index))) for index in range(len(weights))
            ]
            return cls(models, weights)
        except (KeyError, TypeError, ValueError) as error:
            raise _core.FormatError(f"the mixture is damaged: {error}") from None


def _normalize_weights(weights: Iterable[float] | None, model_count: int) -> tuple[float, ...]:
    if weights is None:
        weights = [1.0] * model_count
    values = [validate_float("a weight", weight) for weight in weights]
    if len(values) != model_count:
        raise ValueError(
            Message(
                t"there are {model_count} models but {len(values)} weights; "
                t"{Parameter('weights')} needs one for each model"
            )
        )
    # Weights that already sum to 1 are not divided, so that saving and loading keeps their bits.
    total = sum(values) if abs(sum(values) - 1) > 1e-12 else 1
    return tuple(weight / total for weight in values)

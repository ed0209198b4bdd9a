"""The steps of a pipeline. Each has a model, an output field, and conditions for keeping."""

import abc
import functools
import math
import os
from collections.abc import Iterable
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._internal.job import Job
from .._internal.typing import StrPath, TokenizerName
from .._internal.validation import (
    get_choices,
    validate_choice,
    validate_float,
    validate_option_names,
)
from ..align import Aligner
from ..classify import Classifier, FastText
from ..lm import LanguageModel, NativeLM
from ..loading import load
from ..messages import Message, Parameter
from ..model import Model
from ..subword import Tokenizer
from .specs import (
    AlignmentSpec,
    CallbackSpec,
    CcnetSpec,
    ClassifierSpec,
    FingerprintSpec,
    PerplexitySpec,
    Preset,
    ScorerSpec,
    StepSpec,
    TextScores,
)

#: A field name or a column index. None is the text field of the corpus.
type Field = str | int | None


class ScoreLimits(TypedDict, total=False):
    """The conditions under which a step keeps a record. Without any, it keeps all records.

    Attributes:
        at_least: The minimum score, inclusive.
        at_most: The maximum score, inclusive.
        percentile: A range within 0 to 100, in ascending order of score, of the records that pass
            every step's bounds and the earlier steps' percentiles. It needs a second pass.
    """

    at_least: float | None
    at_most: float | None
    percentile: tuple[float, float] | None


class DropCounts(NamedTuple):
    """How many records a ranking step rejects at each end of the order."""

    lowest: int
    highest: int


def _resolve_model(model: object, model_class: type[Any], **load_options: Any) -> Any:
    """Loads `model` if it is a path, and checks that it is a `model_class`."""
    loaded = load(model, **load_options) if isinstance(model, str | os.PathLike) else model
    if not isinstance(loaded, model_class):
        raise ValueError(
            f"{model!r} is a {type(loaded).__name__}, and this needs a {model_class.__name__}"
        )
    return loaded


def _validate_preset(preset: Preset | None) -> Preset | None:
    return validate_choice("preset", preset, get_choices(Preset)) if preset else None


class Step(abc.ABC):
    """The base class of pipeline steps.

    Args:
        name: The field that the step adds to each record.
        fields: The fields that the step reads. None is the text field of the corpus.
        models: The models that the step uses.
        limits: `at_least`, `at_most` and `percentile`.

    Attributes:
        labels: The labels that the step can assign, or None if it has only a score.
        keep: The labels of the records to keep, or None for all.

    Raises:
        ValueError: The bounds or the percentiles are not an ascending range.
    """

    # The instance attributes and their order are part of `_compute_identity`. Changing them makes
    # existing output directories impossible to resume.
    labels: list[str] | None = None
    keep: list[str] | None = None
    #: Whether the score is written as an integer.
    _is_count = False

    def __init__(
        self, name: str, fields: list[Field], models: list[Model], limits: ScoreLimits
    ) -> None:
        validate_option_names(limits, ScoreLimits)
        at_least, at_most = limits.get("at_least"), limits.get("at_most")
        self.name = str(name)
        self.fields = fields
        self.models = models
        self.at_least = None if at_least is None else float(at_least)
        self.at_most = None if at_most is None else float(at_most)
        self.percentile = limits.get("percentile")
        if not all(map(math.isfinite, self._bounds)) or self._bounds != sorted(self._bounds):
            raise ValueError(
                f"the bounds of {name} must be finite and ascending, not {self._bounds}"
            )
        if self.percentile is not None:
            low, high = (
                validate_float("percentile", value, allow_zero=True, max_value=100)
                for value in self.percentile
            )
            if low >= high:
                raise ValueError(
                    Message(
                        t"{Parameter('percentile', quoted=False)} must be an ascending range, "
                        t"such as (0, 30), not {self.percentile}"
                    )
                )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} step {self.name!r}>"

    @property
    def _bounds(self) -> list[float]:
        return [bound for bound in (self.at_least, self.at_most) if bound is not None]

    @property
    def _needs_second_pass(self) -> bool:
        """Whether a record's verdict depends on the other records."""
        return self.percentile is not None

    def _count_dropped(self, record_count: int) -> DropCounts:
        """Returns how many of `record_count` ranked records the step rejects."""
        low, high = self.percentile or (0, 100)
        return DropCounts(
            lowest=round(record_count * low / 100),
            highest=record_count - round(record_count * high / 100),
        )

    def _compute_sort_keys(
        self, scores: NDArray[np.float64], shard_index: int, first_record: int
    ) -> NDArray[np.float64]:
        """Returns the ranking keys of the records that start at `first_record` in a shard."""
        return scores

    @abc.abstractmethod
    def _make_scorer(self, threads: int | None) -> ScorerSpec:
        """Returns the step's models in the form that the extension module takes."""

    def _make_spec(self, record_fields: list[Field], threads: int | None) -> StepSpec:
        """`record_fields` are the fields that the pipeline reads from each record."""
        keep = [*map(self.labels.index, self.keep)] if self.labels and self.keep else None
        return StepSpec(
            {
                "name": self.name,
                "labels": self.labels,
                "text_indices": [*map(record_fields.index, self.fields)],
                "at_least": self.at_least,
                "at_most": self.at_most,
                "keep": keep,
                "is_count": self._is_count,
            },
            self._make_scorer(threads),
        )

    def _describe_options(self) -> dict[str, Any]:
        """Returns everything that determines the step's results, with checksums for the models."""
        job = Job(progress=False)
        checksums = [model._to_archive().compute_checksum(job) for model in self.models]
        return vars(self) | {"models": checksums}

    def _compute_identity(self) -> str:
        """Returns a string that is equal for steps with the same options and models."""
        return repr([type(self).__name__, self._describe_options()])


class Label(Step):
    """Adds a classifier's most probable label as `name`, and its probability as `{name}_score`.

    Args:
        model: A classifier, or its file.
        name: The field to add.
        label: If set, the step adds only the probability of this label, as `name`.
        keep: The label or labels of the records to keep. None keeps all labels.
        preset: "datatrove" or "ccnet", to reproduce that tool's scores with a fastText model.
        field: The field or column of the text. None uses that of the corpus.
        **limits: `at_least` and `at_most`, inclusive bounds on the probability; and `percentile`,
            a range such as (50, 100) that takes a second pass.

    Raises:
        ValueError: `model` is not a classifier, a label is unknown, or the options conflict.

    Examples:
        >>> import fastnlp
        >>> from fastnlp.pipeline import Label
        >>> topic = fastnlp.RuleClassifier({"code": ["def", "class"]}, default="prose")
        >>> pipeline = fastnlp.Pipeline([Label(topic, name="topic", keep="prose")])
        >>> pipeline.scores(["a quiet day", "def main"])["topic"].tolist()
        ['prose', 'code']
    """

    def __init__(
        self,
        model: Classifier | StrPath,
        *,
        name: str = "label",
        label: str | None = None,
        keep: str | Iterable[str] | None = None,
        preset: Preset | None = None,
        field: Field = None,
        **limits: Unpack[ScoreLimits],
    ) -> None:
        classifier: Classifier = _resolve_model(model, Classifier)
        super().__init__(name, [field], [classifier], limits)
        if not all(0 <= bound <= 1 for bound in self._bounds):
            raise ValueError(
                f"the score of {name} is a probability, so its bounds must be from 0 to 1, "
                f"not {self._bounds}"
            )
        #: The index of `label`.
        self.label = None if label is None else classifier._get_label_index(label)
        self.preset = _validate_preset(preset)
        if preset and not isinstance(classifier, FastText):
            raise ValueError(
                Message(
                    t"{Parameter('preset')} is for a fastText model, "
                    t"not a {type(classifier).__name__}"
                )
            )
        self.labels = list(classifier.labels) if label is None else None
        if keep is not None:
            self.keep = [keep] if isinstance(keep, str) else list(keep)
            if label is not None:
                raise ValueError(
                    Message(t"pass either {Parameter('keep')} or {Parameter('label')}, not both")
                )
            if not self.keep:
                raise ValueError(Message(t"{Parameter('keep')} must name at least one label"))
            for kept_label in self.keep:
                classifier._get_label_index(kept_label)

    def _make_scorer(self, threads: int | None) -> ScorerSpec:
        (model,) = self.models
        assert isinstance(model, Classifier)
        if isinstance(model._classifier, _core.Classifier):
            return ClassifierSpec(model._classifier, {"label": self.label, "preset": self.preset})
        return CallbackSpec(functools.partial(_classify_texts, model, self.label, threads))


def _classify_texts(
    model: Classifier, label_index: int | None, threads: int | None, texts: list[str]
) -> TextScores:
    probabilities = model.predict_proba(iter(texts), threads=threads, progress=False)
    labels = probabilities.argmax(1) if label_index is None else np.full(len(texts), label_index)
    return TextScores(labels.tolist(), probabilities[np.arange(len(texts)), labels].tolist())


class Perplexity(Step):
    """Adds a record's perplexity under a language model. Each nonblank line is a sentence.

    Args:
        model: A language model, or its file.
        name: The field to add.
        tokenizer: The tokenizer of an ARPA or KenLM file, as in `fastnlp.load`, or its file.
        lowercase: Whether to lowercase text for an ARPA or KenLM file, as in `fastnlp.load`.
        preset: "ccnet" or "datatrove", to reproduce that tool's normalization and its perplexity
            to one decimal. It needs the model's SentencePiece `tokenizer`.
        field: The field or column of the text. None uses that of the corpus.
        **limits: `at_least` and `at_most`, inclusive bounds on the perplexity; and `percentile`,
            a range such as (0, 30) that takes a second pass.

    Raises:
        ValueError: `model` is not a language model, or the options conflict.
    """

    def __init__(
        self,
        model: LanguageModel | StrPath,
        *,
        name: str = "perplexity",
        tokenizer: Tokenizer | StrPath | None = None,
        lowercase: bool | None = None,
        preset: Preset | None = None,
        field: Field = None,
        **limits: Unpack[ScoreLimits],
    ) -> None:
        self.preset = _validate_preset(preset)
        if tokenizer not in (None, *get_choices(TokenizerName)):
            tokenizer = _resolve_model(tokenizer, Tokenizer)
        if preset:
            preset_parameter = Parameter("preset", preset)
            if not isinstance(tokenizer, Tokenizer):
                raise ValueError(
                    Message(t"{preset_parameter} needs the model's {Parameter('tokenizer')}")
                )
            if lowercase is not None:
                raise ValueError(
                    Message(t"{Parameter('lowercase')} does not apply with {preset_parameter}")
                )
            models = [_resolve_model(model, NativeLM), tokenizer]
        elif isinstance(model, Model) and (tokenizer, lowercase) != (None, None):
            raise ValueError(
                Message(
                    t"{Parameter('tokenizer')} and {Parameter('lowercase')} apply only to a "
                    t"model's file; a loaded model has its own"
                )
            )
        else:
            models = [
                _resolve_model(model, LanguageModel, tokenizer=tokenizer, lowercase=lowercase)
            ]
        super().__init__(name, [field], models, limits)

    def _make_scorer(self, threads: int | None) -> ScorerSpec:
        match self.models:
            case [NativeLM() as model, Tokenizer() as tokenizer] if self.preset:
                return CcnetSpec(model._predictor, tokenizer._native, self.preset)
            case [NativeLM() as model]:
                return PerplexitySpec(model._predictor)
        (python_model,) = self.models
        assert isinstance(python_model, LanguageModel)
        return CallbackSpec(functools.partial(_compute_perplexities, python_model, threads))


def _compute_perplexities(
    model: LanguageModel, threads: int | None, texts: list[str]
) -> TextScores:
    text_lines = [[line for line in text.split("\n") if line.strip()] for text in texts]
    all_lines = (line for lines in text_lines for line in lines)
    line_scores = model.scores(all_lines, threads=threads, progress=False)
    text_indices = np.repeat(np.arange(len(texts)), [len(lines) for lines in text_lines])
    log_probs = np.bincount(text_indices, line_scores.log_prob, len(texts))
    token_counts = np.bincount(text_indices, line_scores.tokens, len(texts))
    with np.errstate(all="ignore"):
        return TextScores([0] * len(texts), np.exp(-log_probs / token_counts).tolist())


class Alignment(Step):
    """Adds the lower of an aligner's two directional scores for a sentence pair.

    In plain lines, `|||` or a tab separates the two sides.

    Args:
        model: An aligner, or its file.
        name: The field to add.
        source: The field or column of the source sentence.
        target: The field or column of the target sentence.
        **limits: `at_least` and `at_most`, inclusive bounds on the score; and `percentile`, a
            range such as (20, 100) that takes a second pass.

    Raises:
        ValueError: `model` is not an aligner.
    """

    def __init__(
        self,
        model: Aligner | StrPath,
        *,
        name: str = "alignment",
        source: str | int = "source",
        target: str | int = "target",
        **limits: Unpack[ScoreLimits],
    ) -> None:
        super().__init__(name, [source, target], [_resolve_model(model, Aligner)], limits)

    def _make_scorer(self, threads: int | None) -> ScorerSpec:
        (model,) = self.models
        assert isinstance(model, Aligner)
        return AlignmentSpec(model._native)


class Duplicates(Step):
    """Exact deduplication: keeps the first of the records, in all shards, that have equal texts.

    Differences in ASCII whitespace are ignored. The score is the number of other copies. Like a
    percentile, the step takes a second pass and considers only the records that pass every step's
    bounds.

    Args:
        name: The field to add.
        field: The field or column of the text, or several that must all be equal. None uses that
            of the corpus.
        lowercase: Whether to ignore letter case too.

    Raises:
        ValueError: `field` is an empty list.
    """

    _is_count = True
    _needs_second_pass = True

    def __init__(
        self,
        *,
        name: str = "duplicates",
        field: Field | Iterable[str | int] = None,
        lowercase: bool = False,
    ) -> None:
        fields: list[Field] = [field] if isinstance(field, str | int | None) else list(field)
        if not fields:
            raise ValueError(Message(t"{Parameter('field')} must name at least one field"))
        super().__init__(name, fields, [], {})
        self.lowercase = bool(lowercase)

    def _make_scorer(self, threads: int | None) -> ScorerSpec:
        return FingerprintSpec(len(self.fields), self.lowercase)

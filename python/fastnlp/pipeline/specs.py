"""The arguments that a pipeline passes to the extension module, which reads them by attribute."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from .. import _core
    from .._core._pipeline import ClassifierOptions, DsirFeatures, ShardOptions, StepConfig

#: The tool whose scores a step reproduces.
type Preset = Literal["ccnet", "datatrove"]


@dataclass(frozen=True)
class ClassifierSpec:
    """Scores a text by a label's probability."""

    kind: ClassVar = "classifier"
    model: _core.Classifier
    options: ClassifierOptions


@dataclass(frozen=True)
class PerplexitySpec:
    """Scores a text by its perplexity, with each line as a sentence."""

    kind: ClassVar = "perplexity"
    model: _core.Predictor


@dataclass(frozen=True)
class CcnetSpec:
    """Scores a text by the perplexity that CCNet or datatrove computes."""

    kind: ClassVar = "ccnet"
    model: _core.Predictor
    tokenizer: _core.Tokenizer
    preset: Preset


@dataclass(frozen=True)
class DifferenceSpec:
    """Scores a text by its cross-entropy difference."""

    kind: ClassVar = "difference"
    in_domain: _core.Predictor
    general: list[_core.Predictor]


@dataclass(frozen=True)
class ImportanceSpec:
    """Scores a text by the sum of its buckets' log importance weights."""

    kind: ClassVar = "importance"
    features: DsirFeatures
    weights: NDArray[np.float64]


@dataclass(frozen=True)
class AlignmentSpec:
    """Scores a sentence pair by the lower of an aligner's two scores."""

    kind: ClassVar = "alignment"
    model: _core.Aligner


@dataclass(frozen=True)
class FingerprintSpec:
    """Stores a hash of a record's texts instead of a label and a score."""

    kind: ClassVar = "fingerprint"
    texts_per_record: int
    lowercase: bool


class TextScores(NamedTuple):
    """A label index and a score for each text. A step without labels uses the index 0."""

    labels: list[int]
    scores: list[float]


@dataclass(frozen=True)
class CallbackSpec:
    """Scores batches of texts with a model that is implemented in Python."""

    kind: ClassVar = "callback"
    callback: Callable[[list[str]], TextScores]


type ScorerSpec = (
    ClassifierSpec
    | PerplexitySpec
    | CcnetSpec
    | DifferenceSpec
    | ImportanceSpec
    | AlignmentSpec
    | FingerprintSpec
    | CallbackSpec
)


class StepSpec(NamedTuple):
    """One step of a `_core.Filter`."""

    config: StepConfig
    scorer: ScorerSpec


class ShardSpec(NamedTuple):
    """The input of one pass over a shard."""

    path: Path
    #: A parallel file with the translation of each line.
    target_path: Path | None
    options: ShardOptions


class OutputPaths(NamedTuple):
    """The files that one pass over a shard writes. An output that is None is not written."""

    kept: Path | None = None
    rejected: Path | None = None
    #: For plain lines, the new fields of the kept records.
    scores: Path | None = None
    #: For two parallel files, the kept lines of the second.
    kept_targets: Path | None = None
    #: The verdict, labels and scores of every record.
    rows: Path | None = None

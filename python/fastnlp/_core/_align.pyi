from collections.abc import Sequence
from typing import Any, Literal, NotRequired, Self, TypedDict, final, type_check_only

from .._internal.arrays import FloatArray
from .._internal.job import Job
from .._internal.typing import StrPath
from .._preprocessor import Preprocessor
from ..bitext import BitextSpec
from ._common import ArrayView, ModelArchive, Reader

@type_check_only
class JoinedLayoutOptions(TypedDict):
    columns: list[int] | None
    skip_errors: bool

@type_check_only
class JoinedLayout(TypedDict):
    joined: JoinedLayoutOptions

type BitextLayout = Literal["parallel", "alternating"] | JoinedLayout

@type_check_only
class AlignerOptions(TypedDict):
    model: str
    iterations: int
    initial_iterations: int
    smoothing: float
    null_probability: float
    tension: float
    prune: float
    seed: int
    classes: NotRequired[int]

@type_check_only
class ThresholdDecoding(TypedDict):
    threshold: float

@type_check_only
class SymmetrizedDecoding(TypedDict):
    symmetrize: str

type LinkDecoding = Literal["none"] | ThresholdDecoding | SymmetrizedDecoding

@type_check_only
class LinkOutputFields(TypedDict):
    posteriors: bool
    scores: bool

@type_check_only
class PairPosteriors(TypedDict):
    source_tokens: list[str]
    target_tokens: list[str]
    posteriors: FloatArray

@type_check_only
class FertilityArrays(TypedDict):
    words: list[str]
    null_translations: ArrayView
    table: ArrayView
    conditioning_classes: ArrayView
    generated_classes: ArrayView
    class_count: int
    max_length: int

type _Link = tuple[int, int]

def read_bitext(bitext: BitextSpec, job: Job) -> Reader: ...
def symmetrize_links(
    forward: Sequence[_Link], reverse: Sequence[_Link], method: str
) -> list[_Link]: ...
def symmetrize_files(files: BitextSpec, method: str, output_path: StrPath, job: Job) -> None: ...

@final
class Aligner:
    def __new__(cls, archive: ModelArchive) -> Self: ...
    @staticmethod
    def train(
        bitext: BitextSpec,
        preprocessor: Preprocessor,
        options: AlignerOptions,
        initial_only: bool,
        job: Job,
    ) -> Aligner: ...
    def to_archive(self) -> ModelArchive: ...
    @property
    def word_count(self) -> int: ...
    def count_word_pairs(self) -> int: ...
    def align_bitext(
        self, bitext: BitextSpec, decoding: LinkDecoding, with_posteriors: bool, job: Job
    ) -> list[list[Any]]: ...
    def align_to_file(
        self,
        bitext: BitextSpec,
        decoding: LinkDecoding,
        fields: LinkOutputFields,
        path: StrPath,
        job: Job,
    ) -> None: ...
    def score_bitext(self, bitext: BitextSpec, job: Job) -> FloatArray: ...
    def compute_posteriors(self, bitext: BitextSpec, job: Job) -> PairPosteriors: ...
    def score_alignment(
        self, bitext: BitextSpec, reverse: bool, alignment: list[int], job: Job
    ) -> float | None: ...
    def get_fertility_arrays(self, reverse: bool) -> FertilityArrays | None: ...
    def extract_lexicon(
        self, reverse: bool, min_probability: float, word: str | None
    ) -> list[tuple[str, str, float]]: ...
    def compute_expected_counts(self, bitext: BitextSpec, job: Job) -> AlignmentCounts: ...
    def reestimate(self, counts: AlignmentCounts, job: Job) -> Aligner: ...

@final
class AlignmentCounts:
    def __new__(cls, archive: ModelArchive) -> Self: ...
    @staticmethod
    def merge(parts: Sequence[AlignmentCounts]) -> AlignmentCounts: ...
    def to_archive(self) -> ModelArchive: ...
    @property
    def log_likelihoods(self) -> tuple[float, float]: ...

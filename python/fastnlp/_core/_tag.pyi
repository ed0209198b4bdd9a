from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, Self, TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray

from .._internal.arrays import FloatArray
from .._internal.job import Job
from .._internal.specs import SourceSpec
from .._internal.typing import StrPath
from .._preprocessor import Preprocessor
from ._brown import Clusters
from ._common import ArrayView, LbfgsOptions, ModelArchive

MAX_LABELS: int

@type_check_only
class ColumnLayout(TypedDict):
    columns: list[int | str] | None
    target: int | str | None

@type_check_only
class SentenceReadOptions(TypedDict):
    layout: ColumnLayout
    purpose: Literal["train", "evaluate", "tag", "write"]
    format: Literal["conll", "conllu", "slash", "text"] | None
    has_features: bool

@type_check_only
class SentenceInput(TypedDict):
    options: SentenceReadOptions
    files: list[tuple[str, Iterable[SourceSpec]]] | None
    sentences: Iterator[object]
    tags: Iterator[Sequence[str]] | None

@type_check_only
class ChainScores(TypedDict):
    start: NDArray[np.float32]
    transitions: NDArray[np.float32]
    end: NDArray[np.float32]

@type_check_only
class BestPaths(TypedDict):
    labels: NDArray[np.int32]
    scores: NDArray[np.float64]

@type_check_only
class TagComparison(TypedDict):
    labels: list[str]
    gold: NDArray[np.integer]
    predicted: NDArray[np.integer]
    is_known: NDArray[np.bool_]
    sentence_lengths: NDArray[np.integer]

@type_check_only
class TaggedWordsFields(TypedDict):
    words: list[list[str]]
    label_ids: list[int]
    labels: list[str]
    layout: ColumnLayout

@type_check_only
class ProbabilityTables(TypedDict):
    start: NDArray[np.float32]
    transitions: NDArray[np.float32]
    emissions: NDArray[np.float32]

@type_check_only
class BaumWelchOptions(TypedDict):
    state_count: int
    iterations: int
    prior: float
    smoothing: float
    seed: int

@type_check_only
class TemplateSpec(TypedDict):
    templates: list[str]
    clusters: Clusters | None

@type_check_only
class CrfOptions(LbfgsOptions):
    algorithm: Literal["lbfgs", "perceptron"]
    min_count: int
    full_count: int | None
    seed: int

@final
class Lattice:
    def __new__(
        cls,
        scores: NDArray[np.float32] | NDArray[np.float64],
        chain: ChainScores,
        offsets: NDArray[np.uintp],
        job: Job,
    ) -> Self: ...
    @property
    def label_count(self) -> int: ...
    def get_offsets(self) -> NDArray[np.uintp]: ...
    def with_fixed_labels(self, labels: NDArray[np.uint32]) -> Lattice: ...
    def decode_viterbi(self, job: Job) -> BestPaths: ...
    def decode_posterior(self, job: Job) -> NDArray[np.int32]: ...
    def decode_k_best(self, k: int, job: Job) -> list[list[tuple[NDArray[np.int32], float]]]: ...
    def compute_log_partitions(self, job: Job) -> NDArray[np.float64]: ...
    def compute_marginals(self, job: Job) -> NDArray[np.float32]: ...

@final
class Tagger:
    @staticmethod
    def from_callback(
        labels: list[str],
        layout: ColumnLayout,
        preprocessor: Preprocessor,
        score_words: Callable[[list[list[str]]], FloatArray],
    ) -> Tagger: ...
    @staticmethod
    def read_tagged_words(
        sentences: SentenceInput, preprocessor: Preprocessor, job: Job
    ) -> TaggedWordsFields: ...
    @property
    def takes_features(self) -> bool: ...
    @property
    def labels(self) -> list[str]: ...
    def tag_short_sentence(self, sentence: object) -> list[str] | None: ...
    def tag_sentences(
        self, sentences: SentenceInput, is_posterior: bool, job: Job
    ) -> list[list[str]]: ...
    def write_tagged(
        self, sentences: SentenceInput, is_posterior: bool, path: StrPath, job: Job
    ) -> None: ...
    def build_lattice(self, sentences: SentenceInput, job: Job) -> Lattice: ...
    def compare_tags(
        self, sentences: SentenceInput, is_posterior: bool, job: Job
    ) -> TagComparison: ...
    def get_start_scores(self) -> NDArray[np.float32]: ...
    def get_transition_scores(self) -> NDArray[np.float32]: ...

@final
class Hmm:
    def __new__(cls, archive: ModelArchive) -> Self: ...
    @staticmethod
    def from_tables(
        labels: list[str], words: list[str], preprocessor: Preprocessor, tables: ProbabilityTables
    ) -> Hmm: ...
    @staticmethod
    def train(
        sentences: SentenceInput, preprocessor: Preprocessor, smoothing: float, job: Job
    ) -> Hmm: ...
    @staticmethod
    def train_unsupervised(
        sources: Iterable[SourceSpec],
        preprocessor: Preprocessor,
        base_model: Hmm | None,
        options: BaumWelchOptions,
        distributed_e_step: Callable[[ModelArchive], ModelArchive] | None,
        job: Job,
    ) -> Hmm: ...
    def to_archive(self) -> ModelArchive: ...
    def to_tagger(self) -> Tagger: ...
    def get_words(self) -> list[str]: ...
    def get_emissions(self) -> ArrayView: ...
    def build_lattice_from_ids(
        self, word_ids: NDArray[np.uint32], offsets: NDArray[np.uintp]
    ) -> Lattice: ...
    def compute_expected_counts(self, sentences: SentenceInput, job: Job) -> HmmCounts: ...
    def run_m_step(self, counts: HmmCounts, prior: float) -> Hmm: ...

@final
class HmmCounts:
    def __new__(cls, archive: ModelArchive) -> Self: ...
    @staticmethod
    def merge(parts: list[HmmCounts]) -> HmmCounts: ...
    def to_archive(self) -> ModelArchive: ...
    @property
    def mean_log_likelihood(self) -> float: ...

@final
class Crf:
    def __new__(cls, archive: ModelArchive) -> Self: ...
    @staticmethod
    def read_crfsuite(path: StrPath) -> Crf: ...
    @staticmethod
    def train(
        sentences: SentenceInput,
        preprocessor: Preprocessor,
        template_spec: TemplateSpec | None,
        base_model: Crf | None,
        options: CrfOptions,
        job: Job,
    ) -> Crf: ...
    def to_archive(self) -> ModelArchive: ...
    def to_tagger(self) -> Tagger: ...
    @property
    def feature_count(self) -> int: ...
    @property
    def weight_count(self) -> int: ...
    def find_top_weights(self, k: int, label: int | None) -> list[tuple[str, int, float]]: ...

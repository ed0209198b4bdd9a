from collections.abc import Callable, Iterable, Mapping
from typing import Self, TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray

from .._internal.arrays import FloatArray
from .._internal.job import Job
from .._internal.specs import CsrArrays, SourceSpec
from ..features import FeatureExtractor
from ..topics.documents import DocumentInput
from ..topics.lda import AuthorIndex
from ._common import ArrayView, ModelArchive
from ._features import Vectorizer

MAX_TOPICS: int

@type_check_only
class WordFilter(TypedDict):
    stop_words: list[str]
    keep_words: list[str]
    derive_stop_words: bool
    min_count: int | None
    max_document_fraction: float
    max_words: int

@type_check_only
class TopicOptions(TypedDict):
    topics: int
    seed: int

@type_check_only
class GibbsOptions(TopicOptions):
    iterations: int
    alpha: float | None
    beta: float | None

@type_check_only
class OnlineLdaOptions(TopicOptions):
    epochs: int
    batch_size: int
    alpha: float | None
    beta: float | None

@type_check_only
class PlsaOptions(TopicOptions):
    iterations: int
    alpha: float
    beta: float

@type_check_only
class PlsaIteration(TypedDict):
    word_counts: FloatArray
    log_likelihood: float
    doc_topic: FloatArray

@type_check_only
class TopicEvaluation(TypedDict):
    document_count: int
    token_count: float
    log_likelihood: float
    unigram_log_likelihood: float
    cooccurrences: NDArray[np.uint64]

@final
class Documents:
    @staticmethod
    def from_sources(
        sources: Iterable[SourceSpec],
        extractor: FeatureExtractor,
        word_filter: WordFilter,
        job: Job,
    ) -> Documents: ...
    @staticmethod
    def from_matrix(
        matrix: CsrArrays, words: list[str], extractor: FeatureExtractor, job: Job
    ) -> Documents: ...
    @property
    def offsets(self) -> NDArray[np.uint64]: ...
    @property
    def columns(self) -> ArrayView: ...
    @property
    def values(self) -> ArrayView: ...
    @property
    def vectorizer(self) -> Vectorizer: ...
    @property
    def document_count(self) -> int: ...
    @property
    def word_count(self) -> int: ...
    @property
    def token_count(self) -> float: ...
    def estimate_gibbs_memory(self, options: GibbsOptions) -> int: ...
    def train_gibbs(
        self,
        options: GibbsOptions,
        metadata: Mapping[str, object],
        authors: AuthorIndex | None,
        job: Job,
    ) -> TopicModel: ...
    def train_online(
        self, options: OnlineLdaOptions, metadata: Mapping[str, object], job: Job
    ) -> TopicModel: ...
    def train_plsa(
        self,
        options: PlsaOptions,
        metadata: Mapping[str, object],
        run_iteration: Callable[[FloatArray, bool], PlsaIteration] | None,
        job: Job,
    ) -> TopicModel: ...
    def create_lsa(
        self,
        right_vectors: FloatArray,
        singular_values: FloatArray,
        metadata: Mapping[str, object],
        job: Job,
    ) -> TopicModel: ...

@final
class TopicModel:
    def __new__(cls, archive: ModelArchive) -> Self: ...
    def to_archive(self) -> ModelArchive: ...
    def list_words(self) -> list[str]: ...
    def list_authors(self) -> list[str]: ...
    def list_removed_words(self) -> list[str]: ...
    @property
    def removal_reasons(self) -> ArrayView: ...
    def transform(
        self, documents: DocumentInput, callback: Callable[[FloatArray], object], job: Job
    ) -> None: ...
    def evaluate(
        self, documents: DocumentInput, top_words: list[int], job: Job
    ) -> TopicEvaluation: ...
    def compute_expected_counts(self, documents: DocumentInput, job: Job) -> TopicCounts: ...
    def with_document_topics(self, documents: Documents, job: Job) -> TopicModel: ...
    def apply_counts(self, counts: TopicCounts, rate: float) -> TopicModel: ...

@final
class TopicCounts:
    def __new__(cls, archive: ModelArchive) -> Self: ...
    def to_archive(self) -> ModelArchive: ...
    def merge(self, other: TopicCounts) -> TopicCounts: ...

def run_plsa_iteration(
    matrix: CsrArrays,
    word_topic: FloatArray,
    topic_count: int,
    doc_topic: FloatArray | None,
    job: Job,
) -> PlsaIteration: ...

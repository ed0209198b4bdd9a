from collections.abc import Iterable, Sequence
from typing import Self, TypedDict, final, type_check_only

from .._internal.job import Job
from .._internal.specs import SourceSpec
from ..features.options import FeatureExtractor, Weighting
from ._common import ModelArchive, SparseOutput

@type_check_only
class FeatureConfig(TypedDict):
    ngrams: tuple[int, int]
    char_ngrams: tuple[int, int]
    buckets: int | None
    weighting: Weighting
    min_count: int
    max_features: int | None

@final
class Vectorizer:
    def __new__(cls, archive: ModelArchive) -> Self: ...
    @staticmethod
    def train(
        sources: Iterable[SourceSpec], extractor: FeatureExtractor, job: Job
    ) -> Vectorizer: ...
    def to_archive(self) -> ModelArchive: ...
    @property
    def column_count(self) -> int: ...
    def get_column_names(self, columns: Sequence[int]) -> list[str]: ...
    def transform(self, sources: Iterable[SourceSpec], job: Job) -> SparseOutput: ...

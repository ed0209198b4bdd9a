from collections.abc import Iterable, Sequence
from typing import Self, TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray

from .._internal.job import Job
from .._internal.specs import SourceSpec
from .._internal.typing import CorpusFormat
from ..messages import Message
from ..pipeline.specs import OutputPaths, Preset, ShardSpec, StepSpec

@type_check_only
class StepConfig(TypedDict):
    name: str
    labels: list[str] | None
    text_indices: list[int]
    at_least: float | None
    at_most: float | None
    keep: list[int] | None
    is_count: bool

@type_check_only
class ClassifierOptions(TypedDict):
    label: int | None
    preset: Preset | None

@type_check_only
class DsirFeatures(TypedDict):
    buckets: int
    min_tokens: int

@type_check_only
class ShardOptions(TypedDict):
    format: CorpusFormat
    fields: list[str | int]
    encoding: str | None
    target_encoding: str | None
    replace_invalid: bool

@final
class Filter:
    def __new__(cls, steps: list[StepSpec]) -> Self: ...
    def score_records(self, records: Sequence[Sequence[str]], job: Job) -> NDArray[np.float64]: ...
    def run_shard(
        self,
        shard: ShardSpec,
        stored_rows: NDArray[np.float64] | None,
        output_paths: OutputPaths,
        job: Job,
    ) -> Message | None: ...

def count_dsir_buckets(
    sources: Iterable[SourceSpec], features: DsirFeatures, job: Job
) -> NDArray[np.uint64]: ...

from typing import Self, TypedDict, final, type_check_only

from .._internal.job import Job
from .._internal.typing import StrPath
from ..bitext import BitextSpec
from ._align import Aligner, LinkDecoding
from ._common import ModelArchive
from ._ngram import BinaryModel

@type_check_only
class DecoderOptions(TypedDict):
    weights: list[float]
    beam_size: int
    distortion_limit: int
    table_limit: int

@type_check_only
class Hypothesis(TypedDict):
    text: str
    score: float
    features: list[float]
    spans: list[tuple[int, int]]

@final
class PhraseTable:
    def __new__(cls, archive: ModelArchive) -> Self: ...
    @staticmethod
    def from_bitext(
        bitext: BitextSpec,
        aligner: Aligner,
        decoding: LinkDecoding,
        max_phrase_length: int,
        job: Job,
    ) -> PhraseTable: ...
    def to_archive(self) -> ModelArchive: ...
    @property
    def entry_count(self) -> int: ...
    def export_moses(self, path: StrPath, job: Job) -> None: ...
    def translate_texts(
        self,
        language_model: BinaryModel,
        texts: list[str],
        options: DecoderOptions,
        count: int,
        job: Job,
    ) -> list[list[Hypothesis]]: ...

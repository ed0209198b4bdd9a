from collections.abc import Callable, Iterable, Sequence
from typing import Any, NotRequired, Self, TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray

from .._internal.job import Job
from .._internal.specs import SourceSpec
from ._common import ModelArchive, RaggedArrays

GPT4_PATTERN: str

#: A component of tokenizer.json. Its "type" determines its other fields (see `subword/config.rs`).
type TokenizerComponent = dict[str, Any]

@type_check_only
class AddedTokenConfig(TypedDict):
    id: int
    content: str
    special: bool

@type_check_only
class TokenizerConfig(TypedDict):
    added_tokens: NotRequired[list[AddedTokenConfig]]
    normalizer: NotRequired[TokenizerComponent | None]
    pre_tokenizer: TokenizerComponent | None
    model: TokenizerComponent
    post_processor: NotRequired[TokenizerComponent | None]
    decoder: TokenizerComponent | None

@type_check_only
class TokenizerTrainOptions(TypedDict):
    vocab_size: int
    min_frequency: int
    max_token_length: int | None
    special_tokens: list[str]

@type_check_only
class BpeDropoutOptions(TypedDict):
    probability: float
    seed: int

@type_check_only
class TokenizerEncodeOptions(TypedDict):
    add_special_tokens: bool
    parse_special: bool
    max_length: NotRequired[int]
    dropout: NotRequired[BpeDropoutOptions]

@type_check_only
class AnnotationArrays(TypedDict):
    ids: NDArray[np.uint32]
    type_ids: NDArray[np.uint8]
    char_offsets: NDArray[np.uint32]
    row_offsets: NDArray[np.uintp]

@final
class WordCounts:
    def __new__(cls, archive: ModelArchive) -> Self: ...
    @staticmethod
    def train(sources: Iterable[SourceSpec], config: TokenizerConfig, job: Job) -> WordCounts: ...
    @staticmethod
    def from_texts(
        texts: list[tuple[str, int]], config: TokenizerConfig, job: Job
    ) -> WordCounts: ...
    @staticmethod
    def merge(parts: list[WordCounts], job: Job) -> WordCounts: ...
    def to_archive(self) -> ModelArchive: ...
    @property
    def word_count(self) -> int: ...
    def list_entries(self) -> list[tuple[str, int]]: ...

@final
class Tokenizer:
    def __new__(cls, archive: ModelArchive) -> Self: ...
    @staticmethod
    def train(
        counts: WordCounts,
        config: TokenizerConfig,
        base: Tokenizer | None,
        options: TokenizerTrainOptions,
        job: Job,
    ) -> Tokenizer: ...
    @staticmethod
    def from_huggingface(contents: bytes) -> Tokenizer: ...
    @staticmethod
    def from_sentencepiece(contents: bytes) -> Tokenizer: ...
    @staticmethod
    def from_tiktoken(contents: str, config: TokenizerConfig) -> Tokenizer: ...
    @staticmethod
    def from_vocabulary(
        config: TokenizerConfig, token_ids: list[tuple[str, int]], merges: list[tuple[str, str]]
    ) -> Tokenizer: ...
    def to_huggingface(self) -> str: ...
    def to_tiktoken(self) -> str: ...
    def to_archive(self) -> ModelArchive: ...
    @property
    def vocab_size(self) -> int: ...
    def list_tokens(self) -> list[str]: ...
    def list_merges(self) -> list[tuple[str, str]]: ...
    def get_id(self, token: str) -> int | None: ...
    def encode_short_text(
        self, text: object, add_special_tokens: bool, parse_special: bool
    ) -> list[int] | None: ...
    def encode(
        self, sources: Iterable[SourceSpec], options: TokenizerEncodeOptions, job: Job
    ) -> RaggedArrays: ...
    def stream(
        self,
        sources: Iterable[SourceSpec],
        options: TokenizerEncodeOptions,
        callback: Callable[[NDArray[np.uint32], NDArray[np.uintp]], object],
        job: Job,
    ) -> None: ...
    def annotate(
        self, columns: list[list[str]], options: TokenizerEncodeOptions, job: Job
    ) -> AnnotationArrays: ...
    def decode(self, ids: Sequence[int], skip_special: bool) -> str: ...
    def decode_rows(
        self, values: NDArray[np.uint32], offsets: NDArray[np.uintp], skip_special: bool, job: Job
    ) -> list[str]: ...

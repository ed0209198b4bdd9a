"""The configurations of the tokenizers that fastnlp trains or builds from vocabulary files.

A configuration has the components of tokenizer.json, without the vocabulary and the merges.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, NamedTuple

from .. import _core
from .._internal.validation import get_choices, validate_choice
from ..messages import Message, Parameter

if TYPE_CHECKING:
    from .._core._subword import AddedTokenConfig, TokenizerComponent, TokenizerConfig

#: A kind of tokenizer that can be trained.
type ModelType = Literal["bpe", "char-bpe", "wordpiece", "unigram"]

#: The special tokens that each model always has.
REQUIRED_SPECIAL_TOKENS: dict[ModelType, tuple[str, ...]] = {
    "bpe": (),
    "char-bpe": ("<unk>",),
    "wordpiece": ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"),
    "unigram": ("<unk>",),
}
END_OF_WORD = "</w>"


class TrainingSetup(NamedTuple):
    """The configuration of a tokenizer to train, and its special tokens in order of id."""

    config: TokenizerConfig
    special_tokens: list[str]


def _make_sequence(field_name: str, *steps: TokenizerComponent) -> TokenizerComponent:
    return {"type": "Sequence", field_name: steps}


def make_special_entries(token_ids: Iterable[tuple[str, int]]) -> list[AddedTokenConfig]:
    """Returns the `added_tokens` entries for pairs of a special token and its id."""
    return [{"id": id, "content": content, "special": True} for content, id in token_ids]


def make_byte_level_config(pattern: str) -> TokenizerConfig:
    """Returns a byte-level BPE that splits at `pattern`: "gpt2", "gpt4" or a regular expression."""
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    pre_tokenizer: TokenizerComponent = byte_level
    if pattern != "gpt2":
        # An alphanumeric pattern is a misspelled name rather than a regular expression.
        if not pattern or (pattern.isalnum() and pattern != "gpt4"):
            accepted = '"gpt2", "gpt4" or a regular expression'
            raise ValueError(Message(t"{Parameter('pattern')} must be {accepted}, not {pattern!r}"))
        regex = _core.GPT4_PATTERN if pattern == "gpt4" else pattern
        # As in tiktoken and Python, `$` matches at the end of the text and not of each line.
        regex = f"(?-m){regex}" if "$" in regex.replace(r"\$", "") else regex
        split = {
            "type": "Split",
            "pattern": {"Regex": regex},
            "behavior": "Isolated",
            "invert": False,
        }
        pre_tokenizer = _make_sequence("pretokenizers", split, byte_level | {"use_regex": False})
    return {"pre_tokenizer": pre_tokenizer, "model": {"type": "BPE"}, "decoder": byte_level}


def make_char_bpe_config() -> TokenizerConfig:
    """Returns a character-level BPE with an end-of-word suffix and byte fallback."""
    # A run of fallback bytes can contain several suffixes. BPEDecoder would drop all of those in
    # the last token, so two replacements are used instead.
    decoders: list[TokenizerComponent] = [
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Replace", "pattern": {"Regex": rf"{END_OF_WORD}\z"}, "content": ""},
        {"type": "Replace", "pattern": {"String": END_OF_WORD}, "content": " "},
    ]
    return {
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {
            "type": "BPE",
            "unk_token": "<unk>",
            "end_of_word_suffix": END_OF_WORD,
            "byte_fallback": True,
        },
        "decoder": _make_sequence("decoders", *decoders),
    }


def make_bert_config(*, lowercase: bool, cls_id: int, sep_id: int) -> TokenizerConfig:
    """Returns a WordPiece with BERT's normalizer, pre-tokenizer and template."""
    return {
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "lowercase": lowercase,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
        "post_processor": {
            "type": "BertProcessing",
            "cls": ["[CLS]", cls_id],
            "sep": ["[SEP]", sep_id],
        },
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
    }


def make_unigram_config(unknown_id: int) -> TokenizerConfig:
    """Returns a Unigram with byte fallback, whose words start with U+2581."""
    metaspace = {"type": "Metaspace", "replacement": "▁"}
    return {
        "pre_tokenizer": _make_sequence("pretokenizers", {"type": "WhitespaceSplit"}, metaspace),
        "model": {"type": "Unigram", "unk_id": unknown_id, "byte_fallback": True},
        "decoder": _make_sequence("decoders", {"type": "ByteFallback"}, metaspace),
    }


def validate_special_tokens(special_tokens: Iterable[str]) -> list[str]:
    """Returns `special_tokens` as a list, if each is a string of at least two characters."""
    tokens = list(special_tokens)
    if isinstance(special_tokens, str) or not all(
        isinstance(token, str) and len(token) > 1 for token in tokens
    ):
        raise ValueError(
            Message(
                t"{Parameter('special_tokens')} must be a list of strings of at least two "
                t"characters, not {special_tokens!r}"
            )
        )
    return tokens


def make_training_setup(
    model: ModelType, pattern: str | None, lowercase: bool, special_tokens: Iterable[str] = ()
) -> TrainingSetup:
    """Validates these options of `Tokenizer.train`, and returns the setup of a new tokenizer."""
    validate_choice("model", model, get_choices(ModelType))
    user_tokens = validate_special_tokens(special_tokens)
    missing_tokens = [token for token in REQUIRED_SPECIAL_TOKENS[model] if token not in user_tokens]
    tokens = list(dict.fromkeys(missing_tokens + user_tokens))
    if pattern is not None and model != "bpe":
        raise ValueError(
            Message(
                t"{Parameter('pattern')} applies only to {Parameter('model', 'bpe')}, not {model!r}"
            )
        )
    if model == "wordpiece":
        config = make_bert_config(
            lowercase=bool(lowercase), cls_id=tokens.index("[CLS]"), sep_id=tokens.index("[SEP]")
        )
        return TrainingSetup(config, tokens)
    if model == "unigram":
        config = make_unigram_config(tokens.index("<unk>"))
    elif model == "char-bpe":
        config = make_char_bpe_config()
    else:
        config = make_byte_level_config("gpt2" if pattern is None else pattern)
    config["normalizer"] = {"type": "Lowercase"} if lowercase else None
    return TrainingSetup(config, tokens)

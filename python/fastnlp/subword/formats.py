"""Readers and writers of other tools' tokenizer files.

The core parses tokenizer.json, SentencePiece models and tiktoken ranks. This module parses the
formats that list only tokens and merges, and supplies the configuration that each one implies.
"""

import codecs
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from .. import _core
from ..messages import Message, Parameter
from . import configs

#: A format of another tool that `Tokenizer.load` reads.
type LoadFormat = Literal[
    "huggingface", "sentencepiece", "vocab.json", "vocab.txt", "tiktoken", "subword-nmt"
]
#: A format that `Tokenizer.export` writes.
type ExportFormat = Literal["huggingface", "tiktoken", "subword-nmt", "vocab.txt"]

_SUBWORD_NMT_HEADER = "#version: 0.2"


def read_tokenizer(
    path: Path,
    format: str,
    pattern: str | None,
    special_tokens: Mapping[str, int],
    lowercase: bool | None,
) -> _core.Tokenizer:
    """Reads the file at `path`. The parameters are the validated ones of `Tokenizer.load`."""
    if format == "sentencepiece":
        return _core.Tokenizer.from_sentencepiece(path.read_bytes())
    if format == "huggingface":
        return _core.Tokenizer.from_huggingface(path.read_bytes().removeprefix(codecs.BOM_UTF8))
    if format == "tiktoken":
        return _read_tiktoken(path, pattern, special_tokens)
    if format == "vocab.txt":
        return _read_vocab_txt(path, lowercase)
    if format == "vocab.json":
        return _read_vocab_json(path, pattern)
    return _read_subword_nmt(path)


def _read_text(path: Path) -> str:
    text = path.read_bytes().decode("utf-8-sig")
    if not text.strip():
        raise _core.FormatError(f"{path.name} is empty")
    # If the lines end in LF, a CR can be part of a token.
    return text if "\n" in text else text.replace("\r", "\n")


def _read_lines(path: Path) -> list[str]:
    return _read_text(path).replace("\r\n", "\n").rstrip("\n").split("\n")


def _read_merges(path: Path) -> list[tuple[str, str]]:
    merges = []
    for line_number, line in enumerate(_read_lines(path), 1):
        if line.strip(" ") and not (line_number == 1 and line.startswith("#version")):
            tokens = line.strip(" ").split(" ")
            if len(tokens) != 2:
                raise _core.FormatError(
                    f"line {line_number} of {path.name} is not two tokens: {line[:60]!r}"
                )
            merges.append((tokens[0], tokens[1]))
    return merges


def _read_tiktoken(
    path: Path, pattern: str | None, special_tokens: Mapping[str, int]
) -> _core.Tokenizer:
    if pattern is None:
        raise ValueError(
            Message(
                t"{path}: a tiktoken file does not say how to split text; load it with "
                t'{Parameter("pattern", "gpt2")}, "gpt4" or a regular expression'
            )
        )
    if not _are_valid_ids(special_tokens):
        raise ValueError(
            Message(
                t"{Parameter('special_tokens')} must map tokens to 32-bit unsigned integers, "
                t"not {special_tokens!r}"
            )
        )
    config = configs.make_byte_level_config(pattern)
    config["added_tokens"] = configs.make_special_entries(special_tokens.items())
    config["model"]["ignore_merges"] = True
    return _core.Tokenizer.from_tiktoken(_read_text(path), config)


def _are_valid_ids(token_ids: Mapping[str, object]) -> bool:
    return all(type(id) is int and 0 <= id < 2**32 for id in token_ids.values())


def _read_vocab_txt(path: Path, lowercase: bool | None) -> _core.Tokenizer:
    ids = {token.rstrip(): id for id, token in enumerate(_read_lines(path))}
    if missing_tokens := [token for token in ("[UNK]", "[CLS]", "[SEP]") if token not in ids]:
        raise _core.FormatError(f"a BERT vocabulary needs {' and '.join(missing_tokens)}")
    if lowercase is None:
        lowercase = not any(re.search("[A-Z]", token) for token in ids if token[:1] not in "[<")
    config = configs.make_bert_config(
        lowercase=bool(lowercase), cls_id=ids["[CLS]"], sep_id=ids["[SEP]"]
    )
    config["added_tokens"] = configs.make_special_entries(
        (token, ids[token])
        for token in configs.REQUIRED_SPECIAL_TOKENS["wordpiece"]
        if token in ids
    )
    return _core.Tokenizer.from_vocabulary(config, list(ids.items()), [])


def _read_vocab_json(path: Path, pattern: str | None) -> _core.Tokenizer:
    # `path` can name either file of the pair. Both names have ten characters.
    prefix = path.name[: -len("vocab.json")]
    ids = json.loads(_read_text(path.with_name(f"{prefix}vocab.json")))
    if not isinstance(ids, dict) or "Ġ" not in ids:
        raise _core.FormatError("only a byte-level vocab.json is supported; load tokenizer.json")
    if not _are_valid_ids(ids):
        raise _core.FormatError("the ids of vocab.json must be 32-bit unsigned integers")
    config = configs.make_byte_level_config(pattern or "gpt2")
    merges = _read_merges(path.with_name(f"{prefix}merges.txt"))
    # A token in angle brackets that no merge produces is special.
    merged_tokens = {left + right for left, right in merges}
    config["added_tokens"] = configs.make_special_entries(
        (token, id)
        for token, id in ids.items()
        if token not in merged_tokens and re.fullmatch("<.+>", token)
    )
    return _core.Tokenizer.from_vocabulary(config, list(ids.items()), merges)


def _read_subword_nmt(path: Path) -> _core.Tokenizer:
    if not _read_text(path).startswith(_SUBWORD_NMT_HEADER):
        raise _core.FormatError(f'only codes that start with "{_SUBWORD_NMT_HEADER}" are supported')
    # The file has no ids, so they are assigned in its order. A repeated merge keeps its first rank.
    merges = list(dict.fromkeys(_read_merges(path)))
    merge_tokens = [token for left, right in merges for token in (left, right, left + right)]
    alphabet = sorted({*"".join(merge_tokens), *map(chr, range(33, 127))})
    tokens = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), *alphabet]
    tokens += [character + configs.END_OF_WORD for character in alphabet] + merge_tokens
    config = configs.make_char_bpe_config()
    config["pre_tokenizer"] = {
        "type": "Split",
        "pattern": {"String": " "},
        "behavior": "Removed",
        "invert": False,
    }
    config["added_tokens"] = configs.make_special_entries([("<unk>", 0)])
    token_ids = [(token, id) for id, token in enumerate(dict.fromkeys(tokens))]
    return _core.Tokenizer.from_vocabulary(config, token_ids, merges)


def format_tokenizer(
    native: _core.Tokenizer, config: Mapping[str, Any], format: ExportFormat
) -> str:
    """Returns the contents of the file that represents `native`, whose configuration is `config`.

    Raises:
        ValueError: The other tool would compute different tokens from the file.
    """
    if format == "huggingface":
        return native.to_huggingface()
    if format == "tiktoken":
        return native.to_tiktoken()
    if format == "subword-nmt":
        _validate_subword_nmt_config(config)
        lines = [_SUBWORD_NMT_HEADER, *map(" ".join, native.list_merges())]
    else:
        _validate_vocab_txt_config(config)
        lines = native.list_tokens()
    for line in lines:
        if "\n" in line or line.endswith(("\r", " ")):
            raise ValueError(f"{format} cannot hold the line {line!r}; export tokenizer.json")
    return "".join(f"{line}\n" for line in lines)


def _validate_subword_nmt_config(config: Mapping[str, Any]) -> None:
    if (
        config["model"].get("end_of_word_suffix") != configs.END_OF_WORD
        or config["normalizer"]
        or (config["pre_tokenizer"] or {}).get("type") not in ("WhitespaceSplit", "Split")
    ):
        raise ValueError(
            Message(
                t"subword-nmt holds only a tokenizer trained with {Parameter('model', 'char-bpe')} "
                t"and without {Parameter('lowercase')}"
            )
        )


def _validate_vocab_txt_config(config: Mapping[str, Any]) -> None:
    bert = configs.make_bert_config(lowercase=False, cls_id=0, sep_id=0)
    if config["model"] != bert["model"] or config["pre_tokenizer"] != bert["pre_tokenizer"]:
        raise ValueError("vocab.txt holds only a WordPiece tokenizer with BERT's conventions")
    if not all(token["special"] for token in config["added_tokens"]):
        raise ValueError("vocab.txt cannot hold added tokens; export tokenizer.json")

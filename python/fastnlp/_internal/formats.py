"""Detection of the format of a model file, from its first bytes and its name."""

import codecs
import re
from pathlib import Path
from typing import Literal, NamedTuple

from .. import _core
from .job import Job

#: The globs that find a tokenizer's file in a directory, in order of preference.
_TOKENIZER_FILE_GLOBS = ("tokenizer.json", "*.model", "vocab.json", "vocab.txt")
#: A row of a cluster paths file has a bit string, a word and a count.
_TAB_SEPARATED_CLUSTER_ROW = re.compile(r"([01]*)\t([^\t]*)\t *([0-9]{1,18})\s*")
_SPACE_SEPARATED_CLUSTER_ROW = re.compile(r" *([01]+) +([^\t ]+) +([0-9]{1,18})\s*")
_FASTTEXT_MAGIC = 793_712_314

type Loader = Literal[
    "fastnlp",
    "checkpoint",
    "kenlm",
    "crfsuite",
    "fasttext",
    "tokenizer",
    "clusters",
    "vectors",
    "arpa",
]


class ModelFormat(NamedTuple):
    """The format of a model file."""

    #: Selects the code that reads the file. Some loaders read several formats.
    loader: Loader
    #: The name that `fastnlp.info` shows.
    name: str


def detect_model_format(path: Path, encoding: str | None = None) -> ModelFormat:
    """Returns the format of the file or directory at `path`.

    ARPA is the fallback: its reader reports a file that is in no supported format. A pipe is
    always treated as ARPA, because detection would consume its first bytes.
    """
    if (path / "config.json").is_file():
        return ModelFormat("checkpoint", "huggingface")
    if loader := _detect_binary_format(path):
        return ModelFormat(loader, loader)
    if tokenizer_format := detect_tokenizer_format(path):
        return ModelFormat("tokenizer", tokenizer_format)
    if _is_cluster_paths_file(path, encoding):
        return ModelFormat("clusters", "paths")
    if vector_format := detect_vector_format(path, encoding):
        return ModelFormat("vectors", vector_format)
    return ModelFormat("arpa", "arpa")


def _read_first_bytes(path: Path, byte_count: int) -> bytes:
    """Returns up to `byte_count` raw bytes, or no bytes if `path` is not a regular file."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(byte_count)


def _detect_binary_format(path: Path) -> Loader | None:
    head = _read_first_bytes(path, 12)
    # A safetensors file starts with a small 64-bit length and a JSON object.
    if head[4:9] == b"\0\0\0\0{":
        return "fastnlp"
    if head.startswith(b"mmap lm "):
        return "kenlm"
    if head.startswith(b"lCRF") and head.endswith(b"FOMC"):
        return "crfsuite"
    return "fasttext" if int.from_bytes(head[:4], "little") == _FASTTEXT_MAGIC else None


def is_model_file(path: Path) -> bool:
    """Returns whether `path` is a regular file that starts like a fastnlp model file."""
    return _detect_binary_format(path) == "fastnlp"


def detect_vector_format(path: Path, encoding: str | None = None) -> str | None:
    """Returns the name of the word vector format of `path`, or None if it has none."""
    if not path.is_file():
        return None
    return _core.Vectors.detect_format(path, encoding, Job(progress=False))


def find_tokenizer_file(path: Path) -> Path:
    """Returns the tokenizer's file if `path` is a directory that has one, and otherwise `path`."""
    if not path.is_dir():
        return path
    return next((file for glob in _TOKENIZER_FILE_GLOBS for file in sorted(path.glob(glob))), path)


def detect_tokenizer_format(path: Path) -> str | None:
    """Returns the name of the tokenizer format of `path`, or None if it has none."""
    path = find_tokenizer_file(path)
    if not path.is_file():
        return None
    head = _read_first_bytes(path, 64).removeprefix(codecs.BOM_UTF8)
    name = path.name.lower()
    if name.endswith(("vocab.json", "merges.txt")):
        return "vocab.json"
    if head.lstrip().startswith(b"{"):
        return "huggingface"
    if head.startswith(b"#version"):
        return "subword-nmt"
    if name.endswith("vocab.txt") or head.startswith(b"[PAD]"):
        return "vocab.txt"
    if name.endswith(".tiktoken") or re.match(rb"\S\S== \d", head):
        return "tiktoken"
    # A SentencePiece protobuf starts with two nested fields, whose tag byte is an LF. An ARPA file
    # can start with empty lines too.
    is_protobuf = re.match(rb"\n.\n[\x01-\x09\x0b-\x7f]", head, re.DOTALL)
    return "sentencepiece" if is_protobuf and b"\\data\\" not in head else None


def match_cluster_row(line: str) -> re.Match[str] | None:
    """Matches a row of a cluster paths file. The groups are the bit string, word and count."""
    return _TAB_SEPARATED_CLUSTER_ROW.fullmatch(line) or _SPACE_SEPARATED_CLUSTER_ROW.fullmatch(
        line
    )


def _is_cluster_paths_file(path: Path, encoding: str | None) -> bool:
    """Returns whether the first non-blank line of `path` is a row of a cluster paths file."""
    if not path.is_file():
        return False
    head = _core.read_head(path, encoding, Job(progress=False)).decode(errors="replace")
    first_line = next(filter(str.strip, head.split("\n")), "")
    if not (row := match_cluster_row(first_line)):
        return False
    # Three numbers that are separated by spaces could be a word and a two-dimensional vector.
    return "\t" in first_line or not re.fullmatch(r"[-+.\de]+", row[2])

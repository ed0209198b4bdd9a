"""Benchmarks of subword tokenizers against the fastest other tool for each job."""

import importlib
import io
import itertools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest

from fastnlp import Tokenizer
from harness import Workload, compare_with_module, read_lines

VOCAB_SIZE = 32_000


class HubTokenizer(NamedTuple):
    repository: str
    file_name: str
    peer: str


HUB_TOKENIZERS = {
    "GPT-2": HubTokenizer("openai-community/gpt2", "tokenizer.json", "gigatoken"),
    "BERT": HubTokenizer("google-bert/bert-base-uncased", "tokenizer.json", "nanotoken"),
    "T5's SentencePiece": HubTokenizer("google-t5/t5-small", "spiece.model", "sentencepiece"),
}
#: The label of each encoding scenario in docs/benchmarks.md.
SCENARIO_LABELS = {
    "first": "encoding a list, first call",
    "later": "encoding a list, later call",
    "file": "encoding a file",
    "call": "encoding 60 characters a call",
    "loop": "the same, results not kept",
    "load": "loading a tokenizer",
}


def prepare_training(tool: str, model: Any, train_path: Path, held_out_path: Path) -> Workload:
    """The quality is the number of tokens in the held-out text."""
    module = importlib.import_module(tool)
    output_path = train_path.with_suffix(f".{tool}.json")

    def train_fastnlp() -> None:
        Tokenizer.train(train_path, vocab_size=VOCAB_SIZE, model=model).export(output_path)

    def train_gigabpe() -> None:
        module.train_tokenizer(
            [str(train_path)], VOCAB_SIZE, str(output_path), pretokenizer="bytelevel"
        )

    def train_sentencepiece() -> Any:
        file = io.BytesIO()
        options = {"byte_fallback": True, "max_sentence_length": 1 << 20, "minloglevel": 2}
        module.SentencePieceTrainer.train(
            input=train_path, model_writer=file, vocab_size=VOCAB_SIZE, **options
        )
        return module.SentencePieceProcessor(model_proto=file.getvalue())

    def train_tokenizers() -> None:
        bert = module.BertWordPieceTokenizer(lowercase=False)
        bert.train(
            [str(train_path)],
            vocab_size=VOCAB_SIZE,
            min_frequency=0,
            limit_alphabet=VOCAB_SIZE // 4,
            show_progress=False,
        )
        bert.save(str(output_path))

    def count_held_out_tokens(processor: Any) -> str:
        """`processor` is a SentencePiece model, or None if the tool wrote `output_path`."""
        lines = read_lines(held_out_path)
        rows = (
            processor.encode(lines)
            if processor
            else Tokenizer.load(output_path).encode(lines, add_special_tokens=False)
        )
        return f"{sum(map(len, rows)):,}"

    trainers = {
        "fastnlp": train_fastnlp,
        "gigabpe": train_gigabpe,
        "sentencepiece": train_sentencepiece,
        "tokenizers": train_tokenizers,
    }
    return Workload(trainers[tool], count_held_out_tokens)


@pytest.mark.parametrize(
    ("model", "corpus", "peer", "target", "rounds"),
    [
        ("bpe", "raw", "gigabpe", 3, 5),
        ("bpe", "en", "gigabpe", 3, 5),
        ("wordpiece", "raw", "tokenizers", 10, 1),
        ("unigram", "raw", "sentencepiece", 4, 1),
    ],
)
def test_training(
    compare_benchmark: Callable[..., None],
    data: Callable[[str], Path],
    workspace: Path,
    model: str,
    corpus: str,
    peer: str,
    target: float,
    rounds: int,
) -> None:
    train_path = workspace / f"{corpus}.subword.txt"
    held_out_path = workspace / f"{corpus}.held-out.txt"
    source_path = data("text/raw.txt" if corpus == "raw" else "text/en.train.txt")
    with (
        source_path.open("rb") as source_file,
        train_path.open("wb") as train_file,
        held_out_path.open("wb") as held_out_file,
    ):
        for index, line in enumerate(source_file):
            (train_file if index % 50 else held_out_file).write(line)
    compare_with_module(
        compare_benchmark,
        f"training a {model} tokenizer",
        corpus,
        prepare_training,
        peer,
        [model, train_path, held_out_path],
        target=target,
        rounds=rounds,
    )


def compute_checksum(rows: Any) -> str:
    """Returns a checksum of the ids in the first 100,000 rows, which both tools must share."""
    rows = rows[:100_000]
    id_lists = rows.tolist() if hasattr(rows, "tolist") else rows
    ids = np.fromiter(itertools.chain.from_iterable(id_lists), np.uint32)
    return f"{zlib.crc32(ids.tobytes()):08x}"


def prepare_encoding(tool: str, scenario: str, tokenizer_path: str, text_path: Path) -> Workload:
    """Each round loads a new tokenizer, so that no cache has seen the text that is timed."""
    module = importlib.import_module(tool)
    tokenizer_class = getattr(
        module, "SentencePieceProcessor" if tool == "sentencepiece" else "Tokenizer"
    )
    load_tokenizer = tokenizer_class.load if tool == "fastnlp" else tokenizer_class
    lines = [] if scenario == "file" else read_lines(text_path)
    warmup_lines = lines[: len(lines) // 2]
    timed_lines = lines[len(lines) // 2 :]
    short_lines = [line[:60] for line in timed_lines]
    tokenizer: Any = None

    def encode_list(texts: list[str]) -> Any:
        if tool == "fastnlp":
            return tokenizer.encode(texts)
        if tool == "sentencepiece":
            return tokenizer.encode(texts, return_type="numpy")
        # In a child process, these peers use one thread unless `parallel` is set.
        return tokenizer.encode_batch(texts, parallel=True)

    def reload_tokenizer() -> None:
        nonlocal tokenizer
        tokenizer = load_tokenizer(tokenizer_path)
        encode_list(warmup_lines if scenario in ("later", "call", "loop") else ["warm up"])

    def encode_file() -> Any:
        if tool == "fastnlp":
            return tokenizer.encode(text_path)
        source = module.TextFileSource([str(text_path)], separator="\n")
        return tokenizer.encode_files(source, parallel=True)

    scenarios = {
        "first": lambda: encode_list(timed_lines),
        "later": lambda: encode_list(timed_lines),
        "call": lambda: list(map(tokenizer.encode, short_lines)),
        "loop": lambda: [[sum(map(len, map(tokenizer.encode, short_lines)))]],
        "file": encode_file,
        "load": lambda: [load_tokenizer(tokenizer_path).encode(short_lines[0])],
    }
    return Workload(scenarios[scenario], compute_checksum, reload_tokenizer)


@pytest.mark.parametrize(
    ("scenario", "name", "target"),
    [
        *(
            (scenario, name, 5 if "T5" in name else 2)
            for scenario in ("first", "later")
            for name in HUB_TOKENIZERS
        ),
        ("file", "GPT-2", 1.5),
        *(
            (scenario, name, target)
            for scenario, target in [("call", 1.5), ("loop", 1.5), ("load", 5)]
            for name in ("GPT-2", "BERT")
        ),
    ],
)
def test_encoding(
    compare_benchmark: Callable[..., None],
    data: Callable[[str], Path],
    scenario: str,
    name: str,
    target: float,
) -> None:
    repository, file_name, peer = HUB_TOKENIZERS[name]
    tokenizer_path = pytest.importorskip("huggingface_hub").hf_hub_download(repository, file_name)
    corpus = "en" if scenario == "file" else "raw"
    text_path = data("text/en.train.txt" if corpus == "en" else "text/raw.txt")
    compare_with_module(
        compare_benchmark,
        SCENARIO_LABELS[scenario],
        f"{name} on {corpus}",
        prepare_encoding,
        peer,
        [scenario, tokenizer_path, text_path],
        target=target,
        rounds=9,
    )

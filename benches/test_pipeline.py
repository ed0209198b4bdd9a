"""Scoring with KenLM's binary files, filtering a crawl, and DSIR, against the usual tools."""

import functools
import gzip
import importlib.util
import json
import multiprocessing
import random
import re
import shutil
import subprocess
import tempfile
import time
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import fastnlp
from fastnlp.pipeline import Label, Perplexity
from harness import Implementation, Workload, compare_with_module, read_lines

CompareBenchmark = Callable[..., None]
GetDataPath = Callable[[str], Path]
#: The arguments of KenLM's `build_binary` for each layout.
LAYOUTS = {"probing": ["probing"], "trie": ["trie"], "small trie": ["-q", "8", "-a", "64", "trie"]}
#: CCNet's replacements of punctuation, digits and control characters, for those in this corpus.
REPLACEMENTS = str.maketrans(
    dict.fromkeys("’´", "'")
    | dict.fromkeys("“”«»", '"')
    | {"–": "-", "—": " - ", "…": "..."}
    | dict.fromkeys("123456789", "0")
    | dict.fromkeys(map(chr, [*range(32), *range(127, 160)]))
)


@pytest.fixture(scope="module")
def model_paths(data: GetDataPath, workspace: Path) -> dict[str, Path]:
    """A 5-gram model of a fifth of `en`, in KenLM's layouts and in fastnlp's."""
    program = shutil.which("build_binary") or pytest.skip("build_binary is not on PATH")
    lines = read_lines(data("text/en.train.txt"))
    model = fastnlp.NgramLM.train(lines[: len(lines) // 5])
    model.export(workspace / "fifth.arpa")
    for name, options in LAYOUTS.items():
        subprocess.run(
            [program, *options, workspace / "fifth.arpa", workspace / name],
            check=True,
            capture_output=True,
        )
    variants = {"fastnlp": model, "compact": model.compact(), "compact, 8 bits": model.compact(8)}
    for name, variant in variants.items():
        variant.save(workspace / name)
    return {name: workspace / name for name in (*LAYOUTS, *variants)}


def format_total(log10_probs: Any) -> str:
    return f"{sum(log10_probs):,.0f}"


def prepare_scoring(tool: str, model_path: Path, test_path: Path, call_style: str) -> Workload:
    lines = read_lines(test_path)
    if tool == "fastnlp" and call_style == "a list":
        native_model = fastnlp.load(model_path)
        return Workload(
            lambda: native_model.log_prob(lines), lambda scores: format_total(scores / np.log(10))
        )
    kenlm = importlib.import_module("fastnlp.compat.kenlm" if tool == "fastnlp" else tool)
    config = kenlm.Config()
    config.load_method = kenlm.LoadMethod.READ
    config.show_progress = False
    model = kenlm.Model(str(model_path), config)
    sentences = [[*line.split(), "</s>"] for line in lines]

    def score_words() -> list[float]:
        total = 0.0
        state, next_state = kenlm.State(), kenlm.State()
        for words in sentences:
            model.BeginSentenceWrite(state)
            for word in words:
                total += model.BaseScore(state, word, next_state)
                state, next_state = next_state, state
        return [total]

    def score_sentences() -> list[float]:
        return [model.score(line) for line in lines]

    return Workload(score_words if call_style == "BaseScore" else score_sentences, format_total)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("call_style", "target"), [("a sentence a call", 2), ("a list", 5), ("BaseScore", 1.5)]
)
def test_scoring(
    compare_benchmark: CompareBenchmark,
    data: GetDataPath,
    model_paths: dict[str, Path],
    layout: str,
    call_style: str,
    target: float,
) -> None:
    compare_with_module(
        compare_benchmark,
        f"KenLM's files: {call_style}",
        f"{layout} of en-fifth",
        prepare_scoring,
        "kenlm",
        [model_paths[layout], data("text/en.test.txt"), call_style],
        target=target,
        rounds=7,
    )


def measure_model_pss(model_path: Path, test_path: Path, barrier: Any) -> int:
    """Returns the proportional set size of the model's map, in kB, while all workers hold it."""
    model = fastnlp.load(model_path)
    model.log_prob(test_path, threads=1)
    barrier.wait()
    mappings = re.split(r"\n(?=[0-9a-f]+-)", Path("/proc/self/smaps").read_text())
    kilobytes = sum(
        int(re.search(r"Pss: +(\d+)", mapping)[1])
        for mapping in mappings
        if str(model_path) in mapping
    )
    barrier.wait()
    return kilobytes


def test_sizes(
    data: GetDataPath, model_paths: dict[str, Path], capsys: pytest.CaptureFixture[str]
) -> None:
    """Prints the figures of docs/language-models.md."""
    test_path = data("text/en.test.txt")
    rows = []
    for name, path in model_paths.items():
        model = fastnlp.load(path)
        perplexity = model.perplexity(test_path)
        start_time = time.perf_counter()
        speed = model.evaluate(test_path).tokens / (time.perf_counter() - start_time) / 1e6
        megabytes = path.stat().st_size / 2**20
        rows.append(f"{name}: {megabytes:.1f} MB, {perplexity:.3f}, {speed:.0f}M tokens/s")
    del model
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(8) as pool:
        tasks = [(model_paths["probing"], test_path, manager.Barrier(8))] * 8
        kilobytes = sum(pool.starmap(measure_model_pss, tasks, 1))
    with capsys.disabled():
        print(*rows, f"eight workers on the probing file: {kilobytes / 1024:.0f} MB", sep="\n")


def normalize_text(text: str) -> str:
    """CCNet's normalization for the characters of this corpus, many times as fast as CCNet's."""
    text = text.strip().lower()
    if not text.isascii():
        decomposed = unicodedata.normalize("NFD", text)
        text = "".join(char for char in decomposed if unicodedata.category(char) != "Mn")
    return text.translate(REPLACEMENTS)


@pytest.fixture(scope="module")
def crawl(data: GetDataPath, workspace: Path) -> Path:
    """A directory with two shards of reviews and posts, a tenth French, and models like CCNet's."""
    sentencepiece = pytest.importorskip("sentencepiece")
    directory = workspace / "crawl"
    directory.mkdir()

    def read_texts(name: str) -> list[str]:
        return [line.split("\t", 1)[1] for line in read_lines(data(f"classify/{name}.tsv"))]

    english = read_texts("imdb.train")
    french = [line.split("|||")[1] for line in read_lines(data("align/hansards.en-fr.txt"))]
    documents = [*read_texts("imdb.test"), *read_texts("20news.test")]
    documents += ["\n".join(french[start : start + 20]) for start in range(20_000, 100_000, 20)]
    random.Random(0).shuffle(documents)
    for shard in range(2):
        records = ({"id": index, "text": text} for index, text in enumerate(documents[shard::2]))
        contents = "".join(json.dumps(record) + "\n" for record in records)
        (directory / f"{shard}.jsonl.gz").write_bytes(gzip.compress(contents.encode(), 6))
    (directory / "like.jsonl").write_text(
        "".join(json.dumps({"text": text}) + "\n" for text in read_texts("20news.train")[:2000])
    )

    texts_by_language = {
        "en": [text[:200] for text in english[:20_000]],
        "fr": french[:20_000],
        "de": read_lines(data("mt/multi30k.train.de")),
    }
    language_identifier = fastnlp.FastText.train(
        [text for texts in texts_by_language.values() for text in texts],
        [language for language, texts in texts_by_language.items() for _ in texts],
        dim=16,
        ngrams=1,
        char_ngrams=(2, 4),
        buckets=2_000_000,
        loss="hs",
        tokenizer="whitespace",
        lowercase=False,
    )
    language_identifier.export(directory / "lid.bin")

    normalized_english = list(map(normalize_text, english))
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(normalized_english[:6000]),
        model_prefix=str(directory / "sp"),
        vocab_size=16_000,
        minloglevel=2,
    )
    tokenizer = sentencepiece.SentencePieceProcessor(str(directory / "sp.model"))
    lm = fastnlp.NgramLM.train(tokenizer.encode(normalized_english, out_type=str))
    lm.export(directory / "lm.bin", "kenlm")
    return directory


@functools.cache
def load_peer_models(directory: Path) -> tuple[Any, Any, Any]:
    """Returns the language identifier, the tokenizer and the language model."""
    import fasttext
    import sentencepiece

    from test_ngram import open_kenlm

    tokenizer = sentencepiece.SentencePieceProcessor(str(directory / "sp.model"))
    identifier = fasttext.load_model(str(directory / "lid.bin"))
    return identifier, tokenizer, open_kenlm(directory / "lm.bin")


def filter_shard_with_peers(directory: Path, output_directory: Path, name: str) -> int:
    """Returns the number of kept records."""
    identifier, tokenizer, lm = load_peer_models(directory)
    kept_count = 0
    with (
        gzip.open(directory / name, "rt") as lines,
        gzip.open(output_directory / f"kept.{name}", "wt", 4) as kept,
        gzip.open(output_directory / f"rejected.{name}", "wt", 4) as rejected,
    ):
        for record in map(json.loads, lines):
            (label,), (probability,) = identifier.predict(record["text"].replace("\n", ""))
            score = float(probability.round(2))
            record |= {"label": label.removeprefix("__label__"), "label_score": score}
            if is_kept := label == "__label__en" and score >= 0.65:
                line = " ".join(tokenizer.encode_as_pieces(normalize_text(record["text"])))
                record["perplexity"] = round(10 ** (-lm.score(line) / (len(line.split()) + 1)), 1)
                is_kept = record["perplexity"] <= 700
            (kept if is_kept else rejected).write(json.dumps(record) + "\n")
            kept_count += is_kept
    return kept_count


def prepare_filtering(tool: str, directory: Path, names: list[str]) -> Workload:
    """The time includes loading the models and writing the output."""

    def filter_with_fastnlp(output_directory: Path) -> int:
        steps = [
            Label(directory / "lid.bin", preset="ccnet", keep="en", at_least=0.65),
            Perplexity(
                directory / "lm.bin", tokenizer=directory / "sp.model", preset="ccnet", at_most=700
            ),
        ]
        paths = [directory / name for name in names]
        return fastnlp.Pipeline(steps).run(paths, output_directory).kept

    def filter_with_peers(output_directory: Path) -> int:
        filter_shard = functools.partial(filter_shard_with_peers, directory, output_directory)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            return sum(pool.map(filter_shard, names))

    def run_filter() -> int:
        filter_shards = filter_with_fastnlp if tool == "fastnlp" else filter_with_peers
        with tempfile.TemporaryDirectory(dir=directory) as output_directory:
            return filter_shards(Path(output_directory))

    return Workload(run_filter, "{:,} kept".format, in_children=tool != "fastnlp")


@pytest.mark.parametrize("size", ["crawl", "crawl repeated to 1 GB"])
def test_filtering(compare_benchmark: CompareBenchmark, crawl: Path, size: str) -> None:
    """Comparing the two sizes shows whether memory is constant."""
    names = ["0.jsonl.gz", "1.jsonl.gz"]
    if size != "crawl":
        shards = [(crawl / name).read_bytes() for name in names]
        copy_count = 10**9 // sum(len(gzip.decompress(shard)) for shard in shards) + 1
        names = [f"large.{name}" for name in names]
        for name, shard in zip(names, shards, strict=True):
            (crawl / name).write_bytes(shard * copy_count)
    implementations = (
        Implementation(tool, prepare_filtering, [tool, crawl, names])
        for tool in ("fastnlp", "fasttext + sentencepiece + kenlm")
    )
    compare_benchmark(
        "filtering by language and perplexity",
        size,
        *implementations,
        peer_installed=all(map(importlib.util.find_spec, ("fasttext", "kenlm"))),
        target=5,
        rounds=3 if size == "crawl" else 1,
    )


def prepare_selection(tool: str, pool_path: Path, like_path: Path) -> Workload:
    def select_ids() -> set[int]:
        with tempfile.TemporaryDirectory(dir=pool_path.parent) as directory:
            kept_directory = Path(directory, "kept")
            if tool == "fastnlp":
                fastnlp.select(
                    pool_path, directory, like=like_path, method="dsir", count=500, resample=False
                )
            else:
                dsir = importlib.import_module(tool).HashedNgramDSIR(
                    [str(pool_path)], [str(like_path)], directory, num_proc=2
                )
                dsir.fit_importance_estimator()
                dsir.compute_importance_weights()
                dsir.resample(str(kept_directory), 500, top_k=True)
                # Its idle workers would keep this process from exiting.
                importlib.import_module("joblib.externals.loky").get_reusable_executor().shutdown()
            lines = (line for path in kept_directory.iterdir() for line in read_lines(path))
            return {json.loads(line)["id"] for line in lines}

    return Workload(select_ids, lambda ids: f"ids sum to {sum(ids):,}")


def test_dsir(compare_benchmark: CompareBenchmark, crawl: Path) -> None:
    lines = gzip.decompress((crawl / "0.jsonl.gz").read_bytes()).splitlines(True)
    (crawl / "pool.jsonl").write_bytes(b"".join(lines[:10_000]))
    compare_with_module(
        compare_benchmark,
        "selecting by DSIR",
        "10000 of crawl",
        prepare_selection,
        "data_selection",
        [crawl / "pool.jsonl", crawl / "like.jsonl"],
        target=20,
        rounds=1,
    )

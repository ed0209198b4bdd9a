"""Compares word vectors with gensim."""

import importlib
import itertools
import os
import statistics
import subprocess
import sys
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

import fastnlp
from harness import Workload, compare_with_module

CompareBenchmark = Callable[..., None]
FindData = Callable[[str], Path]
EVALUATION_FILES = ("eval/questions-words.txt", "eval/wordsim353.tsv", "eval/simlex999.txt")


def prepare_training(
    tool: str,
    model: str,
    dim: int,
    text: Path,
    evaluation_paths: list[Path],
    output_directory: Path,
) -> Workload:
    """Each round has its own seed. Quality is the mean over the rounds."""
    warnings.simplefilter("ignore", fastnlp.Notice)
    gensim = importlib.import_module("gensim.models") if tool == "gensim" else None
    saved_paths: list[Path] = []
    unsaved_models: list[Any] = []

    def train() -> None:
        options = {
            "window": 5,
            "negative": 5,
            "sample": 1e-4,
            "min_count": 5,
            "epochs": 5,
            "seed": len(saved_paths) + 1,
        }
        if gensim is None:
            return unsaved_models.append(
                fastnlp.Word2Vec.train(text, model=model, dim=dim, **options)
            )
        options |= {"sg": model == "skipgram", "vector_size": dim, "workers": os.cpu_count()}
        return unsaved_models.append(gensim.Word2Vec(corpus_file=str(text), **options).wv)

    def save_latest_model() -> None:
        if unsaved_models:
            saved_paths.append(output_directory / f"{tool}.{len(saved_paths)}.bin")
            if gensim is None:
                unsaved_models.pop().export(saved_paths[-1], "word2vec-binary")
            else:
                unsaved_models.pop().save_word2vec_format(saved_paths[-1], binary=True)

    def format_quality(_: None) -> str:
        save_latest_model()
        scores = [
            [vectors.evaluate_analogies(evaluation_paths[0]).accuracy]
            + [vectors.evaluate_similarity(pairs).spearman for pairs in evaluation_paths[1:]]
            for vectors in map(fastnlp.load, saved_paths)
        ]
        return "{:.1%}, {:.3f}, {:.3f}".format(*map(statistics.mean, zip(*scores, strict=True)))

    return Workload(train, format_quality, save_latest_model)


@pytest.mark.parametrize("model", ["skipgram", "cbow"])
@pytest.mark.parametrize("dim", [100, 300])
@pytest.mark.parametrize("corpus", ["en-fifth", "en"])
def test_training(
    compare_benchmark: CompareBenchmark,
    data: FindData,
    workspace: Path,
    model: str,
    dim: int,
    corpus: str,
) -> None:
    text = data("text/en.train.txt")
    if corpus == "en-fifth":
        with text.open("rb") as lines:
            line_count = sum(1 for _ in lines) // 5
            lines.seek(0)
            (text := workspace / "fifth.txt").write_bytes(
                b"".join(itertools.islice(lines, line_count))
            )
    arguments = [model, dim, text, list(map(data, EVALUATION_FILES)), workspace]
    rounds = 1 if corpus == "en" else 3
    compare_with_module(
        compare_benchmark,
        f"word2vec {model}, {dim} dimensions",
        corpus,
        prepare_training,
        "gensim",
        arguments,
        target=8,
        rounds=rounds,
    )


def prepare_query(tool: str, job: str, path: Path, questions: Path) -> Workload:
    load = (
        fastnlp.WordVectors.load
        if tool == "fastnlp"
        else importlib.import_module("gensim.models").KeyedVectors.load_word2vec_format
    )
    if job == "load":
        return Workload(
            lambda: load(path),
            lambda vectors: f"{zlib.crc32(vectors[['the', 'zebra']].tobytes()):08x}",
        )
    vectors = load(path)
    if job == "analogies" and tool == "fastnlp":
        return Workload(lambda: vectors.evaluate_analogies(questions).accuracy, "{:.2%}".format)
    if job == "analogies":
        return Workload(lambda: vectors.evaluate_word_analogies(questions)[0], "{:.2%}".format)
    words = (vectors.vocabulary if tool == "fastnlp" else vectors.index_to_key)[1000:2000]

    def find_neighbors() -> Any:
        if job == "batch" and tool == "fastnlp":
            return vectors.most_similar(words)
        return list(map(vectors.most_similar, words))

    return Workload(
        find_neighbors, lambda rows: f"{zlib.crc32(str([row[0][0] for row in rows]).encode()):08x}"
    )


JOBS = {
    "load": ("loading vectors from text", 10),
    "analogies": ("the analogy test", 10),
    "batch": ("neighbours of 1,000 words", None),
    "single": ("the same, a word a call", None),
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("dim", [100, 300])
def test_queries(
    compare_benchmark: CompareBenchmark, data: FindData, workspace: Path, job: str, dim: int
) -> None:
    if not (path := workspace / f"en.{dim}.vec").exists():
        command = [
            "vectors",
            "train",
            data("text/en.train.txt"),
            "--dim",
            str(dim),
            "--epochs",
            "1",
            "-o",
            path,
        ]
        subprocess.run([sys.executable, "-m", "fastnlp", *command], check=True)
    name, target = JOBS[job]
    rounds = 1 if job == "analogies" else 3
    compare_with_module(
        compare_benchmark,
        name,
        f"en at {dim} dimensions",
        prepare_query,
        "gensim",
        [job, path, data(EVALUATION_FILES[0])],
        target=target,
        rounds=rounds,
    )

"""Brown clustering against Liang's wcluster, timing each command from text to a paths file."""

import collections
import itertools
import math
import os
import random
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

import fastnlp
from harness import Implementation, Workload, make_command_workload, read_lines
from test_tag import read_sentences

type CompareBenchmark = Callable[..., None]
type GetDataPath = Callable[[str], Path]


def copy_prefix(text: Path, token_count: int, directory: Path) -> Path:
    """Copies lines up to `token_count` tokens. wcluster writes caches beside its input file."""
    directory.mkdir()
    with text.open("rb") as lines, (directory / "text").open("wb") as output:
        for line in lines:
            if token_count <= 0:
                break
            token_count -= len(line.split())
            output.write(line)
    return directory / "text"


def format_mutual_information(text: Path, paths: Path) -> str:
    word_to_cluster = fastnlp.load(paths).flat()
    with text.open(encoding="utf-8") as lines:
        stream = (word_to_cluster[word] for line in lines for word in line.split())
        pairs = collections.Counter(itertools.pairwise(stream))
    left_counts = collections.Counter[int]()
    right_counts = collections.Counter[int]()
    total = pairs.total()
    for (left, right), count in pairs.items():
        left_counts[left] += count
        right_counts[right] += count
    terms = (
        count * math.log2(count * total / (left_counts[left] * right_counts[right]))
        for (left, right), count in pairs.items()
    )
    return f"{sum(terms) / total:.4f}"


def make_clustering_workload(tool: str, clusters: int, text: Path) -> Workload:
    paths = text.with_name("output") / "paths"
    paths.parent.mkdir()
    fastnlp_command = [
        sys.executable,
        "-m",
        "fastnlp",
        "brown",
        "train",
        text,
        "--clusters",
        clusters,
    ]
    command = {
        "fastnlp": [*fastnlp_command, "--format", "paths", "-o", paths],
        "wcluster": [
            tool,
            "--text",
            text,
            "--c",
            clusters,
            "--threads",
            os.cpu_count(),
            "--output_dir",
            paths.parent,
        ],
    }[tool]
    caches = [text.with_name(f"text.{suffix}") for suffix in ("int", "strdb")]
    return make_command_workload(
        [command], [paths, *caches], lambda: format_mutual_information(text, paths)
    )


#: The job label, the corpus, the cluster and token counts of each tool, and the target speedup.
BENCHMARKS = {
    "hundred": ("100 Brown clusters", "en-1M", (100, 10**6), (100, 10**6), 30),
    "german": ("100 Brown clusters", "de", (100, 10**6), (100, 10**6), 30),
    "thousand": ("1,000 Brown clusters", "en-50k", (1000, 50_000), (1000, 50_000), 200),
    "full-corpus": (
        "1,000 on all, against 100 on a tenth",
        "en",
        (1000, 10**9),
        (100, 2_595_722),
        1,
    ),
}


@pytest.mark.parametrize("name", BENCHMARKS)
def test_clustering(
    compare_benchmark: CompareBenchmark, data: GetDataPath, workspace: Path, name: str
) -> None:
    job, corpus, *sizes, target = BENCHMARKS[name]
    text = data("mt/multi30k.train.de" if corpus == "de" else "text/en.train.txt")
    implementations = (
        Implementation(
            tool,
            make_clustering_workload,
            [tool, clusters, copy_prefix(text, tokens, workspace / f"{name}.{tool}")],
        )
        for tool, (clusters, tokens) in zip(("fastnlp", "wcluster"), sizes, strict=True)
    )
    compare_benchmark(
        job,
        corpus,
        *implementations,
        peer_installed=bool(shutil.which("wcluster")),
        target=target,
        rounds=1,
    )


def test_downstream_quality(
    data: GetDataPath, workspace: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    """Prints the figures of docs/clusters.md."""
    full_corpus = data("text/en.train.txt")
    held_out = read_lines(data("text/en.test.txt"))
    sentences = list(read_sentences(data("tag/en_ewt.train.conllu")))
    train_sample = random.Random(0).sample(sentences, 1000)
    test_path = data("tag/en_ewt.test.conllu")
    rows = []
    for text in (copy_prefix(full_corpus, 10**6, workspace / "million"), full_corpus):
        ngrams = fastnlp.NgramLM.train(text)
        rows.append(f"5-grams: {ngrams.evaluate(held_out[1::2]).perplexity_without_oov:.1f}")
        for size, exchange in itertools.product((100, 1000), (0, 3)):
            clusters = fastnlp.BrownClusters.train(text, clusters=size, exchange=exchange)
            classes = fastnlp.ClassLM.train(text, clusters)
            mixture = fastnlp.MixtureLM.tune([ngrams, classes], held_out[::2])
            perplexity = mixture.evaluate(held_out[1::2]).perplexity_without_oov
            accuracy = (
                fastnlp.CRF.train(train_sample, clusters=clusters).evaluate(test_path).accuracy
            )
            rows.append(f"{clusters!r}, {exchange} passes: {clusters.mutual_information:.3f} nats")
            rows[-1] += f", mixed {perplexity:.1f}, CRF {accuracy:.2%}"
    with capsys.disabled():
        print(
            *rows,
            f"CRF alone: {fastnlp.CRF.train(train_sample).evaluate(test_path).accuracy:.2%}",
            sep="\n",
        )

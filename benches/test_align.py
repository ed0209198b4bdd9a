"""Word alignment against fast_align and eflomal, as end-to-end commands from a bitext to links."""

import itertools
import random
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

import fastnlp
from harness import Implementation, Workload, make_command_workload, read_lines

CompareBenchmark = Callable[..., None]
GetDataPath = Callable[[str], Path]
CORPORA = ["hansards", "hansards-10k", "hansards-long", "en-de"]


def concatenate_pairs(lines: list[str], gold: list[str]) -> tuple[list[str], list[str]]:
    """Joins consecutive pairs into 10,000 pairs of 30 to 100 words, and shifts their gold links."""
    generator = random.Random(0)
    pairs: list[str] = []
    gold_lines = []
    index = 0
    while len(pairs) < 10_000:
        min_length = generator.randint(30, 85)
        has_gold = index < len(gold)
        links = []
        source: list[str] = []
        target: list[str] = []
        while len(source) < min_length and not (has_gold and index == len(gold)):
            for i, separator, j in re.findall(r"(\d+)(.)(\d+)", gold[index] if has_gold else ""):
                links.append(f"{int(i) + len(source)}{separator}{int(j) + len(target)}")
            for side, text in zip((source, target), lines[index].split("|||"), strict=True):
                side.extend(text.split())
            index += 1
        pairs.append(" ".join([*source, "|||", *target]))
        if has_gold:
            gold_lines.append(" ".join(links))
    return pairs, gold_lines


def write_corpus(corpus: str, data: GetDataPath, directory: Path) -> tuple[Path, Path | None]:
    """Writes the bitext and its gold links. Returns their paths, or None if there are no links."""
    if corpus == "en-de":
        sides = (read_lines(data(f"mt/multi30k.train.{language}")) for language in ("en", "de"))
        lines, gold = list(map(" ||| ".join, zip(*sides, strict=True))), []
    else:
        lines, gold = (read_lines(data(f"align/hansards.en-fr.{kind}")) for kind in ("txt", "gold"))
        lines, gold = concatenate_pairs(lines, gold) if "long" in corpus else (lines, gold)
    paths = directory / f"{corpus}.txt", directory / f"{corpus}.gold"
    for path, rows in zip(paths, (lines[: 10_000 if "10k" in corpus else None], gold), strict=True):
        path.write_text("".join(f"{row}\n" for row in rows), encoding="utf-8")
    return paths[0], paths[1] if gold else None


def make_alignment_workload(tool: str, text: Path, gold: Path | None) -> Workload:
    """The quality is the alignment error rate, or without `gold` the mean links per pair."""
    links, forward, reverse = (text.with_suffix(f".{tool}.{name}") for name in ("links", "f", "r"))
    train_command = [sys.executable, "-m", "fastnlp", "align", "train", text, "--links", links]
    fast_align_command = ["sh", "-c", 'out=$1; shift; exec fast_align -d -o -v "$@" > "$out"', "sh"]
    commands = {
        "hmm": [train_command],
        "diagonal": [
            [*train_command, "--model", "fast_align", "--symmetrize", "grow-diag-final-and"]
        ],
        "fast_align": [
            [*fast_align_command, forward, "-i", text],
            [*fast_align_command, reverse, "-i", text, "-r"],
            [
                "sh",
                "-c",
                'atools -i "$1" -j "$2" -c grow-diag-final-and > "$3"',
                "sh",
                forward,
                reverse,
                links,
            ],
        ],
        "eflomal-align": [[tool, "-i", text, "-f", forward, "-r", reverse]],
    }[tool]

    def measure_quality() -> str:
        if tool == "eflomal-align":
            fastnlp.symmetrize_files(forward, reverse, links, "intersection")
        if gold:
            return f"{fastnlp.evaluate_links(links, gold).aer:.3f}"
        rows = fastnlp.read_links(links)
        return f"{sum(map(len, rows)) / len(rows):.1f} links"

    return make_command_workload(commands, [links, forward, reverse], measure_quality)


@pytest.mark.parametrize("corpus", CORPORA)
@pytest.mark.parametrize(
    ("job", "model", "peer", "target"),
    [
        ("aligning, default model", "hmm", "eflomal-align", 5),
        ("aligning, fast_align model", "diagonal", "fast_align", 20),
    ],
)
def test_training(
    compare_benchmark: CompareBenchmark,
    data: GetDataPath,
    workspace: Path,
    corpus: str,
    job: str,
    model: str,
    peer: str,
    target: int,
) -> None:
    files = write_corpus(corpus, data, workspace)
    implementations = (
        Implementation(tool.removesuffix("-align"), make_alignment_workload, [tool, *files])
        for tool in (model, peer)
    )
    compare_benchmark(
        job,
        corpus,
        *implementations,
        peer_installed=bool(shutil.which(peer)),
        target=target,
        rounds=3 if "10k" in corpus else 1,
    )


def test_one_pair(benchmark: Callable[..., object], data: GetDataPath, workspace: Path) -> None:
    text, _ = write_corpus("hansards", data, workspace)
    fastnlp.Aligner.train(text).save(workspace / "aligner")
    aligner = fastnlp.load(workspace / "aligner")
    sides = (read_lines(data(f"mt/multi30k.train.{language}")) for language in ("en", "fr"))
    pairs = itertools.cycle(zip(*sides, strict=True))
    benchmark(lambda: aligner.align_pair(*next(pairs)))

"""Times each command on tiny, usual and tenfold French input. Commands use earlier outputs."""

import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import read_lines

COMMANDS = [
    "lm train t -o lm",
    "lm score lm t",
    "lm score lm t --json",
    "lm evaluate lm t",
    "lm count t -o c",
    "lm frequency c",
    "lm held-out c t",
    "lm merge c c -o c2",
    "lm prune lm --threshold 1e-7 -o p",
    "lm compact lm -o k",
    "lm mix lm p --tune t -o mx",
    "lm vocabulary lm",
    "lm generate lm -n 100",
    "export lm -o a.arpa",
    "info lm",
    "tokenizer train t -o tk",
    "tokenizer encode tk t",
    "tokenizer encode tk t --pieces",
    "tokenizer decode tk ids",
    "vectors train t -o v",
    "vectors similar v de",
    "export v -o v.vec",
    "brown train t --clusters 100 -o b",
    "brown show b",
    "align train bi -o al",
    "align apply al bi",
    "align apply al bi --posteriors --scores",
    "align lexicon al",
    "tag train g.conll --model hmm -o h",
    "tag apply h t",
    "tag evaluate h g.conll",
    "classify train l.tsv -o cl",
    "classify predict cl t",
    "classify predict cl t --json -k 2",
    "classify evaluate cl l.tsv",
    "topics train t --iterations 20 -o tp",
    "topics infer tp t",
    "topics infer tp t -k 3",
    "topics evaluate tp t",
    "report tp t -o r.html",
    "report cl l.tsv -o r.html",
    'filter t -o f --step "label cl" --step "perplexity lm percentile=0-50"',
    'filter l.csv -o f --step "label cl name=p"',
    "select t --like like --share 0.1 -o f",
]


def write_inputs(directory: Path, pairs: list[str]) -> None:
    texts = [pair.split(" ||| ")[1].replace('"', "") for pair in pairs]
    files = {
        "t": texts,
        "bi": pairs,
        "like": texts[: len(texts) // 20],
        "l.tsv": [f"{min(len(text) // 50, 4)}\t{text}" for text in texts],
        "l.csv": ["id,text", *(f'{index},"{text}"' for index, text in enumerate(texts))],
        "g.conll": [
            "".join(f"{word}\tT{len(word) % 12}\n" for word in text.split()) for text in texts
        ],
    }
    for name, lines in files.items():
        (directory / name).write_text("\n".join(lines) + "\n", encoding="utf-8")


def test_growth_of_commands(
    data: Callable[[str], Path], tmp_path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    pairs, seconds = read_lines(data("align/hansards.en-fr.txt")), dict.fromkeys(COMMANDS, "")
    for count in (100, 25_000, 250_000):
        write_inputs(tmp_path, pairs[:count])
        for command in COMMANDS:
            shutil.rmtree(tmp_path / "f", ignore_errors=True)
            arguments = [sys.executable, "-m", "fastnlp", *shlex.split(command)]
            with (tmp_path / ("ids" if command == "tokenizer encode tk t" else "out")).open(
                "wb"
            ) as file:
                start_time = time.perf_counter()
                subprocess.run(
                    arguments, cwd=tmp_path, stdout=file, stderr=subprocess.DEVNULL, check=True
                )
            seconds[command] += f"{time.perf_counter() - start_time:6.2f}"
    with capsys.disabled():
        print("", *(f"{times} s  {command}" for command, times in seconds.items()), sep="\n")

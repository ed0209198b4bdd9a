"""n-gram models of order 5 against KenLM."""

import importlib.util
import math
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

import fastnlp
from harness import Implementation, Workload, make_command_workload, read_lines, run_once

HAS_KENLM_PROGRAMS = all(map(shutil.which, ("lmplz", "build_binary")))
HAS_KENLM_MODULE = importlib.util.find_spec("kenlm") is not None
type CompareBenchmark = Callable[..., None]


@dataclass(frozen=True)
class BenchmarkCorpus:
    name: str
    train_path: Path
    test_path: Path
    #: Whether the target speed-ups were set for this corpus.
    has_targets: bool
    #: The peak memory of `lmplz -S 1G`.
    lmplz_peak_bytes: int

    def get_path(self, extension: str) -> Path:
        return self.train_path.with_suffix(extension)

    def get_target(self, speedup: float) -> float | None:
        return speedup if self.has_targets else None

    @property
    def round_count(self) -> int:
        return 3 if self.name == "en" else 5


def format_perplexity(log_prob: float, test_path: Path) -> str:
    text = test_path.read_bytes()
    token_count = len(text.split()) + text.count(b"\n")
    return f"{math.exp(-log_prob / token_count):.3f}"


def evaluate_fastnlp(model: Any, test_path: Path) -> str:
    return format_perplexity(model.log_prob(test_path).sum(), test_path)


def evaluate_kenlm(model: Any, test_path: Path) -> str:
    return format_perplexity(math.log(10) * sum(map(model.score, read_lines(test_path))), test_path)


def open_kenlm(path: Path) -> Any:
    import kenlm

    config = kenlm.Config()
    # READ loads the model into huge pages, which gives KenLM its fastest scoring.
    config.load_method = kenlm.LoadMethod.READ
    config.show_progress = False
    return kenlm.Model(str(path), config)


def evaluate_file(path: Path, test_path: Path) -> str:
    if path.suffix != ".bin":
        quality = evaluate_fastnlp(fastnlp.load(path), test_path)
    else:
        quality = evaluate_kenlm(open_kenlm(path), test_path) if HAS_KENLM_MODULE else "not scored"
    return f"{quality}, {path.stat().st_size / 2**20:,.0f} MB"


def prepare_fastnlp_training(
    train_path: Path, test_path: Path, output: Path, *options: object
) -> Workload:
    program = Path(sys.executable).with_name("fastnlp")
    command = [program, "lm", "train", train_path, "-o", output, *options]
    return make_command_workload([command], [output], lambda: evaluate_file(output, test_path))


def prepare_kenlm_training(
    train_path: Path, test_path: Path, output: Path, memory: str
) -> Workload:
    arpa_path = output.with_suffix(".arpa")
    lmplz = ["lmplz", "-o", 5, "-S", memory, "-T", train_path.parent]
    lmplz += ["--discount_fallback", "--skip_symbols", "--text", train_path, "--arpa", arpa_path]
    commands = [lmplz] if output == arpa_path else [lmplz, ["build_binary", arpa_path, output]]
    return make_command_workload(
        commands, [arpa_path, output], lambda: evaluate_file(output, test_path)
    )


def prepare_fastnlp_loading(corpus: BenchmarkCorpus) -> Workload:
    return Workload(
        lambda: fastnlp.load(corpus.get_path(".arpa")),
        lambda model: evaluate_fastnlp(model, corpus.test_path),
    )


def prepare_kenlm_loading(corpus: BenchmarkCorpus) -> Workload:
    return Workload(
        lambda: open_kenlm(corpus.get_path(".arpa")),
        lambda model: evaluate_kenlm(model, corpus.test_path),
    )


def prepare_fastnlp_scoring(corpus: BenchmarkCorpus, input_kind: str) -> Workload:
    model = fastnlp.load(corpus.get_path(".lm"))
    lines = read_lines(corpus.test_path)
    scorers: dict[str, Callable[[], Any]] = {
        "a list": lambda: model.log_prob(lines),
        "a file": lambda: model.log_prob(corpus.test_path),
        "a sentence a call": lambda: [model.log_prob(line) for line in lines],
    }
    return Workload(
        scorers[input_kind], lambda scores: format_perplexity(sum(scores), corpus.test_path)
    )


def prepare_kenlm_scoring(corpus: BenchmarkCorpus, input_kind: str) -> Workload:
    model = open_kenlm(corpus.get_path(".bin"))
    lines = read_lines(corpus.test_path)

    def score_file() -> list[float]:
        with corpus.test_path.open(encoding="utf-8", newline="\n") as file:
            return [model.score(line) for line in file]

    def score_lines() -> list[float]:
        return [model.score(line) for line in lines]

    return Workload(
        score_file if input_kind == "a file" else score_lines,
        lambda scores: format_perplexity(math.log(10) * sum(scores), corpus.test_path),
    )


def write_split(name: str, source_paths: list[Path], train_path: Path, test_path: Path) -> None:
    """Writes the training and test files. With one source, every tenth line is held out."""
    # The lines are streamed, because a child process inherits the peak memory of its parent.
    with (
        source_paths[0].open("rb") as source,
        train_path.open("wb") as train_file,
        test_path.open("wb") as test_file,
    ):
        tenth_line_count = sum(1 for _ in source) // 10
        source.seek(0)
        for index, line in enumerate(source):
            if len(source_paths) == 1 and index % 10 == 0:
                test_file.write(line)
            elif name != "en-tenth" or index < tenth_line_count:
                train_file.write(line)
        test_file.write(b"".join(path.read_bytes() for path in source_paths[1:]))


@pytest.fixture(scope="module", params=["en", "en-tenth", "raw", "de"])
def corpus(
    request: pytest.FixtureRequest, data: Callable[[str], Path], workspace: Path
) -> Iterator[BenchmarkCorpus]:
    """A corpus, with the model files that fastnlp and KenLM make from it."""
    name = request.param
    directory = workspace / name
    directory.mkdir()
    train_path, test_path = directory / "train.txt", directory / "test.txt"
    sources = {"raw": ["text/raw.txt"], "de": ["mt/multi30k.train.de", "mt/multi30k.val.de"]}
    source_paths = list(map(data, sources.get(name, ["text/en.train.txt", "text/en.test.txt"])))
    write_split(name, source_paths, train_path, test_path)

    model_path, arpa_path = train_path.with_suffix(".lm"), train_path.with_suffix(".arpa")
    run_once(Implementation("", prepare_fastnlp_training, (train_path, test_path, model_path)))
    if HAS_KENLM_PROGRAMS:
        lmplz = Implementation("", prepare_kenlm_training, (train_path, test_path, arpa_path, "1G"))
        peak_bytes = run_once(lmplz).peak_bytes
        binary_path = train_path.with_suffix(".bin")
        subprocess.run(["build_binary", arpa_path, binary_path], check=True, capture_output=True)
    else:
        peak_bytes = 2**30
        run_once(Implementation("", prepare_fastnlp_training, (train_path, test_path, arpa_path)))
    yield BenchmarkCorpus(name, train_path, test_path, name.startswith("en"), peak_bytes)
    shutil.rmtree(directory)


@pytest.mark.parametrize(
    "job", ["text to ARPA", "text to a saved model", "the same within lmplz's peak"]
)
def test_training(compare_benchmark: CompareBenchmark, corpus: BenchmarkCorpus, job: str) -> None:
    writes_arpa = job == "text to ARPA"
    limits_memory = "peak" in job
    output = corpus.get_path(".fastnlp.arpa" if writes_arpa else ".fastnlp.lm")
    peer_output = corpus.get_path(".peer.arpa" if writes_arpa else ".peer.bin")
    options = ["--memory", corpus.lmplz_peak_bytes] if limits_memory else []
    inputs = corpus.train_path, corpus.test_path
    peak_megabytes = corpus.lmplz_peak_bytes / 2**20
    compare_benchmark(
        job,
        f"{corpus.name}, {peak_megabytes:,.0f} MB" if limits_memory else corpus.name,
        Implementation("fastnlp", prepare_fastnlp_training, (*inputs, output, *options)),
        Implementation(
            "lmplz" if writes_arpa else "lmplz + build_binary",
            prepare_kenlm_training,
            (*inputs, peer_output, "1G" if limits_memory else "4G"),
        ),
        peer_installed=HAS_KENLM_PROGRAMS,
        target=corpus.get_target(5 if writes_arpa or limits_memory else 12),
        rounds=corpus.round_count,
    )
    for path in [*output.parent.glob("*.fastnlp.*"), *output.parent.glob("*.peer.*")]:
        path.unlink()


def test_loading(compare_benchmark: CompareBenchmark, corpus: BenchmarkCorpus) -> None:
    compare_benchmark(
        "loading ARPA",
        corpus.name,
        Implementation("fastnlp", prepare_fastnlp_loading, [corpus]),
        Implementation("kenlm", prepare_kenlm_loading, [corpus]),
        peer_installed=HAS_KENLM_MODULE,
        target=corpus.get_target(6),
        rounds=corpus.round_count,
    )


@pytest.mark.parametrize("input_kind", ["a list", "a file", "a sentence a call"])
def test_scoring(
    compare_benchmark: CompareBenchmark, corpus: BenchmarkCorpus, input_kind: str
) -> None:
    compare_benchmark(
        f"scoring {input_kind}",
        corpus.name,
        Implementation("fastnlp", prepare_fastnlp_scoring, [corpus, input_kind]),
        Implementation("kenlm", prepare_kenlm_scoring, [corpus, input_kind]),
        peer_installed=HAS_KENLM_MODULE and HAS_KENLM_PROGRAMS,
        target=corpus.get_target(3 if input_kind == "a sentence a call" else 8),
        rounds=41,
    )

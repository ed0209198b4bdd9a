"""Times the main calls of each family with their defaults, without a peer.

The inputs are tiny, usual and tenfold, in French, and on one thread. This finds superlinear
growth, slow start-up and a slow response to Ctrl-C.
"""

import itertools
import signal
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy  # noqa: F401  (so that no call is charged for importing it)
import pytest

import fastnlp
from harness import Implementation, Workload, read_lines, run_once

NETWORK = {"epochs": 1, "dim": 64, "layers": 1}
#: The model_class of input, its usual record count, training options, and the methods to time.
JOBS: dict[str, tuple[str, int, dict[str, Any], list[str]]] = {
    "NgramLM": ("texts", 25_000, {}, ["log_prob", "perplexity"]),
    "LogLinearLM": ("texts", 2_000, {}, ["log_prob"]),
    "Tokenizer": ("texts", 25_000, {}, ["encode", "annotate"]),
    "Word2Vec": ("texts", 25_000, {}, ["embed"]),
    "PmiVectors": ("texts", 25_000, {}, ["embed"]),
    "BrownClusters": ("texts", 25_000, {"clusters": 200}, []),
    "Aligner": ("bitext", 10_000, {}, ["align", "score"]),
    "NoisyChannel": ("bitext", 2_000, {}, ["translate"]),
    "HMM": ("tagged", 25_000, {}, ["tag_batch"]),
    "CRF": ("tagged", 5_000, {}, ["tag_batch"]),
    "Vectorizer": ("texts", 25_000, {}, ["transform"]),
    "NaiveBayes": ("labeled", 25_000, {}, ["predict", "predict_proba"]),
    "LogisticRegression": ("labeled", 25_000, {}, ["predict"]),
    "FastText": ("labeled", 25_000, {}, ["predict", "embed"]),
    "LDA": ("texts", 25_000, {"iterations": 50}, ["transform"]),
    "PLSA": ("texts", 25_000, {"iterations": 10}, ["transform"]),
    "LSA": ("texts", 25_000, {}, ["transform"]),
    "NeuralLM": ("texts", 500, NETWORK, ["log_prob"]),
    "Seq2Seq": ("bitext", 300, NETWORK, []),
    "Bert": ("texts", 500, NETWORK, ["embed", "token_vectors"]),
    "Elmo": ("texts", 300, NETWORK, ["embed"]),
}


def time_call(call: Callable[[], Any]) -> tuple[Any, float, float]:
    """Returns the result, the duration, and the longest delay of a signal handler, in seconds."""
    times = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: times.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    result = call()
    signal.setitimer(signal.ITIMER_REAL, 0)
    times.append(time.perf_counter())
    return result, times[-1] - times[0], max(b - a for a, b in itertools.pairwise(times))


def make_workload(name: str, path: Path, count: int, side: int, threads: int | None) -> Workload:
    warnings.simplefilter("ignore")
    input_kind, _, options, method_names = JOBS[name]
    with path.open(encoding="utf-8") as file:
        sides = (line.rstrip("\n").split(" ||| ") for line in itertools.islice(file, count))
        pairs = [(pair[side], pair[1 - side]) for pair in sides]
    texts, model_class = [pair[0] for pair in pairs], getattr(fastnlp, name)
    # Labels and tags are derived from the text, since only their number matters here.
    arguments = {
        "texts": lambda: [texts],
        "bitext": lambda: [pairs],
        "labeled": lambda: [texts, [f"{min(len(pair[1]) // 50, 4)}" for pair in pairs]],
        "tagged": lambda: [
            [[(word, f"{len(word) % 12}") for word in text.split()] for text in texts]
        ],
    }[input_kind]()
    records = (
        pairs if name == "Aligner" else texts[: count // 10] if input_kind == "bitext" else texts
    )

    def run() -> str:
        model, *times = time_call(lambda: model_class.train(*arguments, threads=threads, **options))
        timings = {"train": times}
        for method_name in method_names:
            timings[method_name] = time_call(
                lambda method_name=method_name: getattr(model, method_name)(
                    records, threads=threads
                )
            )[1:]
        cells = ", ".join(f"{call} {1000 * times[0]:,.1f}" for call, times in timings.items())
        return f"{cells} ms; Ctrl-C {max(times[1] for times in timings.values()):.2f} s"

    return Workload(run, str)


@pytest.mark.parametrize("name", JOBS)
def test_growth(data: Callable[[str], Path], name: str, capsys: pytest.CaptureFixture[str]) -> None:
    path, usual_count = data("align/hansards.en-fr.txt"), JOBS[name][1]
    assert len(read_lines(path)) >= 10 * usual_count
    cases = {
        "tiny": (100, 0, None),
        "usual": (usual_count, 0, None),
        "French": (usual_count, 1, None),
        "one thread": (usual_count, 0, 1),
        "ten times": (10 * usual_count, 0, None),
    }
    for case, arguments in cases.items():
        result = run_once(Implementation("fastnlp", make_workload, [name, path, *arguments]))
        with capsys.disabled():
            print(f"\n{name}, {case}: {result.quality}; {result.peak_bytes >> 20} MB", end="")

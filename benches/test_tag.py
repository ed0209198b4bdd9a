"""HMMs against hmmlearn and rustling, and CRFs against python-crfsuite."""

import importlib
import itertools
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

import fastnlp
from harness import Workload, compare_with_module

type CompareBenchmark = Callable[..., None]
type GetDataPath = Callable[[str], Path]
type Rows = list[list[str]]

#: Training and test files, and the number of input columns.
TASKS = {
    "conll2000": ("tag/conll2000.train.conll", "tag/conll2000.test.conll", 2),
    "ewt": ("tag/en_ewt.train.conllu", "tag/en_ewt.test.conllu", 1),
    "conll2002-es": ("tag/conll2002-es.train.conll", "tag/conll2002-es.testb.conll", 1),
}
#: The 19 windows of CRFsuite's chunking example, as a column and offsets.
WINDOWS = [(0, (-1, 0)), (0, (0, 1))] + [
    (column, tuple(range(start, start + size)))
    for column, size in [(0, 1), (1, 1), (1, 2), (1, 3)]
    for start in range(-2, 4 - size)
]


def read_sentences(path: Path) -> Iterator[Rows]:
    """Yields the rows of each sentence. The tag is the last column."""
    with path.open(encoding="utf-8") as lines:
        for is_blank, group in itertools.groupby(lines, str.isspace):
            rows = [line.rstrip("\n").split("\t") for line in group]
            if path.suffix == ".conllu":
                rows = [[row[1], row[3]] for row in rows if row[0].isdigit()]
            if not is_blank:
                yield rows


def make_hmm_workload(tool: str, job: str, states: int, path: Path) -> Workload:
    """Both implementations use the same tables. The quality metric is a mean per token."""
    import numpy as np

    texts = [[row[0] for row in rows] for rows in read_sentences(path)]
    model = fastnlp.HMM.train_unsupervised(texts, states=states, iterations=20, smoothing=0)
    word_to_id = {word: index for index, word in enumerate(model.vocabulary)}
    ids = np.array([word_to_id[word] for words in texts for word in words])
    lengths = list(map(len, texts))
    batch = fastnlp.Ragged.from_lengths(ids, lengths)
    tables = [
        table / table.sum(-1, keepdims=True)
        for table in (model.start, model.transitions, model.emissions)
    ]
    peer: Any = None

    def reset_peer() -> None:
        nonlocal peer
        options = {"init_params": "", "n_iter": 5, "tol": -np.inf, "implementation": "scaling"}
        peer = importlib.import_module("hmmlearn.hmm").CategoricalHMM(states, **options)
        peer.startprob_, peer.transmat_, peer.emissionprob_ = (table.copy() for table in tables)

    run_fastnlp, run_peer = {
        "viterbi": (
            lambda: model.lattice(batch).viterbi().score.sum(),
            lambda: peer.decode(ids[:, None], lengths)[0],
        ),
        "marginals": (
            lambda: model.lattice(batch).marginals().values,
            lambda: peer.predict_proba(ids[:, None], lengths),
        ),
        "em": (
            lambda: (
                fastnlp.HMM.train_unsupervised(texts, base=model, iterations=5, prior=0).history[-1]
                * len(ids)
            ),
            lambda: peer.fit(ids[:, None], lengths).monitor_.history[-1],
        ),
    }[job]

    def format_quality(output: Any) -> str:
        total = output.max(axis=1).sum(dtype=float) if job == "marginals" else output
        return f"{total / len(ids):.5f}"

    return (
        Workload(run_fastnlp, format_quality)
        if tool == "fastnlp"
        else Workload(run_peer, format_quality, reset_peer)
    )


@pytest.mark.parametrize("states", [12, 45])
@pytest.mark.parametrize("job", ["viterbi", "marginals", "em"])
def test_hmm_algorithms(
    compare_benchmark: CompareBenchmark, data: GetDataPath, job: str, states: int
) -> None:
    name = {"viterbi": "Viterbi", "marginals": "forward-backward", "em": "Baum-Welch"}[job]
    arguments = [job, states, data("tag/brown.train.conll")]
    rounds = 1 if (job, states) == ("em", 45) else 3
    compare_with_module(
        compare_benchmark,
        f"{name}, {states} states",
        "brown",
        make_hmm_workload,
        "hmmlearn",
        arguments,
        target=20,
        rounds=rounds,
    )


def make_hmm_tagging_workload(tool: str, train: Path, test: Path) -> Workload:
    words, tags = (
        [[row[column] for row in rows] for rows in read_sentences(train)] for column in (0, -1)
    )
    texts, gold = (
        [[row[column] for row in rows] for rows in read_sentences(test)] for column in (0, -1)
    )
    if tool == "fastnlp":
        tag_batch = fastnlp.HMM.train(words, tags).tag_batch
    else:
        model = importlib.import_module("rustling.hmm").HiddenMarkovModel(n_states=12, gamma=0.01)
        model.fit(words, tags)
        tag_batch = model.predict

    def format_quality(output: list[list[Any]]) -> str:
        # rustling numbers its states, so each state is mapped to its most frequent gold tag.
        pairs = sorted(zip(*map(itertools.chain.from_iterable, (output, gold)), strict=True))
        majority_counts: dict[Any, int] = {}
        for (state, _), group in itertools.groupby(pairs):
            majority_counts[state] = max(majority_counts.get(state, 0), len(list(group)))
        return f"{sum(majority_counts.values()) / len(pairs):.2%}"

    return Workload(lambda: tag_batch(texts), format_quality)


def test_hmm_tagging(compare_benchmark: CompareBenchmark, data: GetDataPath) -> None:
    files = [data(f"tag/brown.{part}.conll") for part in ("train", "test")]
    compare_with_module(
        compare_benchmark,
        "HMM tagging from tokens",
        "brown",
        make_hmm_tagging_workload,
        "rustling",
        files,
        target=10,
        rounds=21,
    )


def extract_window_features(
    rows: Rows, windows: list[tuple[int, tuple[int, ...]]] = WINDOWS
) -> Rows:
    return [
        [
            f"{number}=" + "|".join([rows[index + offset][column] for offset in offsets])
            for number, (column, offsets) in enumerate(windows)
            if index + offsets[0] >= 0 and index + offsets[-1] < len(rows)
        ]
        + ["first"] * (index == 0)
        + ["last"] * (index == len(rows) - 1)
        for index in range(len(rows))
    ]


def extract_word_features(rows: Rows, columns: int) -> Rows:
    """Returns word, affix and shape features, computed in Python as is usual with pycrfsuite."""
    lowercased_words = [row[0].lower() for row in rows]
    shapes = [
        re.sub(
            r"(.)\1+",
            r"\1",
            "".join(
                "X"
                if char.isupper()
                else "x"
                if char.islower()
                else "d"
                if char.isdigit()
                else char
                for char in row[0]
            ),
        )
        for row in rows
    ]
    features = extract_window_features(
        rows, [window for window in WINDOWS if 0 < window[0] < columns]
    )
    for index, (token_features, word) in enumerate(zip(features, lowercased_words, strict=True)):
        token_features += ["bias", f"word={rows[index][0]}"]
        token_features += [f"prefix={word[:size]}" for size in (1, 2, 3) if size <= len(word)]
        token_features += [f"suffix={word[-size:]}" for size in (1, 2, 3, 4) if size <= len(word)]
        for neighbor in range(max(index - 2, 0), min(index + 3, len(rows))):
            token_features.append(f"lower{neighbor - index}={lowercased_words[neighbor]}")
            if abs(neighbor - index) < 2:
                token_features.append(f"shape{neighbor - index}={shapes[neighbor]}")
    return features


def format_f1(output: Rows, test: Path) -> str:
    gold = [[row[-1] for row in rows] for rows in read_sentences(test)]
    return f"{100 * fastnlp.evaluate_tags(gold, output).f1:.2f}"


def make_crf_training_workload(
    tool: str, has_same_objective: bool, train: Path, test: Path, columns: int
) -> Workload:
    """fastnlp's time includes reading the file. The peer's excludes extracting its features."""
    if tool == "fastnlp":
        options: dict[str, Any] = {"columns": [0, 1] if columns == 2 else None}
        if has_same_objective:
            templates = [
                "|".join(f"column{column}[{offset}]" for offset in offsets)
                for column, offsets in WINDOWS
            ]
            options |= {
                "templates": [*templates, "first", "last"],
                "l2": 1,
                "full_count": None,
                "tolerance": 1e-6,
            }
        return Workload(
            lambda: fastnlp.CRF.train(train, **options),
            lambda crf: (
                f"{crf.history[-1]:.2f}, " * has_same_objective
                + format_f1(crf.tag_batch(test), test)
            ),
        )
    module = importlib.import_module(tool)
    temp_directory = tempfile.TemporaryDirectory()
    extract_features = (
        extract_window_features
        if has_same_objective
        else lambda rows: extract_word_features(rows, columns)
    )
    trainer = module.Trainer(params={"c2": 1 if has_same_objective else 0.2}, verbose=False)
    for rows in read_sentences(train):
        trainer.append(extract_features(rows), [row[-1] for row in rows])

    def format_quality(_: None) -> str:
        (tagger := module.Tagger()).open(f"{temp_directory.name}/model")
        loss = f"{trainer.logparser.last_iteration['loss']:.2f}, " * has_same_objective
        return loss + format_f1(
            [tagger.tag(extract_features(rows)) for rows in read_sentences(test)], test
        )

    return Workload(lambda: trainer.train(f"{temp_directory.name}/model"), format_quality)


@pytest.mark.parametrize(
    ("task", "has_same_objective"), [("conll2000", True), *((task, False) for task in TASKS)]
)
def test_crf_training(
    compare_benchmark: CompareBenchmark, data: GetDataPath, task: str, has_same_objective: bool
) -> None:
    train, test, columns = TASKS[task]
    job = "CRF training to the same loss" if has_same_objective else "CRF training with defaults"
    arguments = [has_same_objective, data(train), data(test), columns]
    compare_with_module(
        compare_benchmark,
        job,
        task,
        make_crf_training_workload,
        "pycrfsuite",
        arguments,
        target=8,
        rounds=1,
    )


def make_crf_tagging_workload(
    tool: str, job: str, fastnlp_model: Path, crfsuite_model: Path, test: Path
) -> Workload:
    sentences = list(read_sentences(test))
    texts = [[row[0] for row in rows] for rows in sentences]
    features = [extract_word_features(rows, 1) for rows in sentences]
    if tool == "fastnlp":
        crf = fastnlp.load(crfsuite_model if job == "features" else fastnlp_model)
        run = {
            "tokens": lambda: crf.tag_batch(texts),
            "single": lambda: list(map(crf.tag, texts)),
            "features": lambda: crf.tag_batch(features),
        }[job]
        return Workload(run, lambda output: format_f1(output, test))
    (tagger := importlib.import_module(tool).Tagger()).open(str(crfsuite_model))
    if job == "features":
        return Workload(
            lambda: list(map(tagger.tag, features)), lambda output: format_f1(output, test)
        )
    return Workload(
        lambda: [tagger.tag(extract_word_features(rows, 1)) for rows in sentences],
        lambda output: format_f1(output, test),
    )


#: The label and the target speedup of each job.
TAGGING_JOBS = {
    "tokens": ("CRF tagging from tokens", 15),
    "single": ("CRF tagging, a sentence a call", None),
    "features": ("CRF tagging from ready features", 2),
}


@pytest.mark.parametrize("job", TAGGING_JOBS)
@pytest.mark.parametrize("task", ["ewt", "conll2002-es"])
def test_crf_tagging(
    compare_benchmark: CompareBenchmark, data: GetDataPath, workspace: Path, job: str, task: str
) -> None:
    train, test = map(data, TASKS[task][:2])
    fastnlp_model = workspace / f"{task}.crf"
    crfsuite_model = workspace / f"{task}.crfsuite"
    if not crfsuite_model.exists():
        options = {"c2": 0.2, "max_iterations": 100}
        trainer = pytest.importorskip("pycrfsuite").Trainer(params=options, verbose=False)
        for rows in read_sentences(train):
            trainer.append(extract_word_features(rows, 1), [row[-1] for row in rows])
        trainer.train(str(crfsuite_model))
        fastnlp.CRF.train(train).save(fastnlp_model)
    name, target = TAGGING_JOBS[job]
    compare_with_module(
        compare_benchmark,
        name,
        task,
        make_crf_tagging_workload,
        "pycrfsuite",
        [job, fastnlp_model, crfsuite_model, test],
        target=target,
        rounds=9,
    )

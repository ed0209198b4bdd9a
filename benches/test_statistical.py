"""IBM Models 3 to 5 against sil-thot and NLTK, and the phrase decoder against NLTK's."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import fastnlp
from harness import Workload, compare_with_module, read_lines

CompareBenchmark = Callable[..., None]
GetDataPath = Callable[[str], Path]
Sentences = list[list[str]]


def compute_word_classes(sentences: Sentences) -> dict[str, int]:
    """Computes the peers' word classes. fastnlp computes the same ones within its timed run."""
    return fastnlp.BrownClusters.train(sentences, clusters=50).flat()


def align_with_thot(
    model: str, sources: Sentences, targets: Sentences, classes: Any, pair_count: int
) -> Any:
    from thot import alignment

    aligner = alignment.Ibm1AlignmentModel()
    for pair in zip(sources, targets, strict=True):
        aligner.add_sentence_pair(*pair)
    for word, class_id in classes[0].items():
        aligner.map_src_word_to_word_class(word, str(class_id))
    for word, class_id in classes[1].items():
        aligner.map_trg_word_to_word_class(word, str(class_id))
    for stage in ["Ibm1", "Hmm", "Ibm3", "Ibm4"][: int(model[-1])]:
        aligner = (
            aligner if stage == "Ibm1" else getattr(alignment, f"{stage}AlignmentModel")(aligner)
        )
        aligner.start_training()
        for _ in range(4 if stage == "Ibm1" else 5):
            aligner.train()
        aligner.end_training()
    alignments = aligner.get_best_alignments(sources[:pair_count], targets[:pair_count])
    return [[*map(tuple, np.argwhere(matrix.to_numpy()).tolist())] for _, matrix in alignments]


def align_with_nltk(
    _: str, sources: Sentences, targets: Sentences, classes: Any, pair_count: int
) -> Any:
    from nltk.translate import AlignedSent, IBMModel5

    corpus = [AlignedSent(*pair) for pair in zip(targets, sources, strict=True)]
    IBMModel5(corpus, 5, *classes)
    return [
        [(i, j) for j, i in sentence.alignment if i is not None] for sentence in corpus[:pair_count]
    ]


def make_alignment_workload(tool: str, model: str, pairs: list[Sentences], gold: Path) -> Workload:
    """Trains both directions with five iterations per stage, and aligns the gold pairs."""
    pair_count = len(read_lines(gold))
    method = "grow-diag-final-and"

    def measure_quality(links: Any) -> str:
        return f"AER {fastnlp.evaluate_links(links, gold).aer:.3f}"

    if tool == "fastnlp":
        return Workload(
            lambda: fastnlp.Aligner.train(pairs, model=model).align(pairs[:pair_count], method),
            measure_quality,
        )
    sides = [list(side) for side in zip(*pairs, strict=True)]
    classes = list(map(compute_word_classes, sides))
    align_direction = align_with_thot if tool == "thot" else align_with_nltk

    def train_and_align() -> Any:
        forward, reverse = (
            align_direction(model, *sides[::step], classes[::step], pair_count) for step in (1, -1)
        )
        return fastnlp.symmetrize(forward, [[(i, j) for j, i in row] for row in reverse], method)

    return Workload(train_and_align, measure_quality)


@pytest.mark.parametrize("model", ["ibm3", "ibm4", "ibm5"])
def test_training(
    compare_benchmark: CompareBenchmark, data: GetDataPath, workspace: Path, model: str
) -> None:
    lines, gold = (read_lines(data(f"align/hansards.en-fr.{kind}")) for kind in ("txt", "gold"))
    pairs = [[side.split() for side in line.split("|||")] for line in lines[:10_000]]
    corpus, peer, target = "hansards-10k", "thot", 5
    if model == "ibm5":
        short_indices = [index for index in range(len(gold)) if max(map(len, pairs[index])) <= 6]
        pairs, gold = (
            [pairs[index] for index in short_indices],
            [gold[index] for index in short_indices],
        )
        corpus, peer, target = f"{len(short_indices)} short pairs of hansards", "nltk", 100
    (path := workspace / "gold").write_text("".join(f"{line}\n" for line in gold))
    job = f"aligning, Model {model[-1]}"
    compare_with_module(
        compare_benchmark,
        job,
        corpus,
        make_alignment_workload,
        peer,
        [model, pairs, path],
        target=target,
        rounds=1,
    )


class NltkLanguageModel:
    """Adapts an `NgramLM` to the interface of NLTK's decoder, with a cache."""

    def __init__(self, lm: fastnlp.NgramLM, weight: float) -> None:
        self.context = lm.order - 1
        self.score = functools.cache(
            lambda words: weight * lm.log_prob(" ".join(words), bos=False, eos=False)
        )

    def probability(self, phrase: tuple[str, ...]) -> float:
        return self.score(phrase)

    def probability_change(self, hypothesis: Any, phrase: tuple[str, ...]) -> float:
        context: tuple[str, ...] = ()
        while hypothesis is not None and len(context) < self.context:
            context, hypothesis = hypothesis.trg_phrase + context, hypothesis.previous
        context = context[-self.context :]
        return self.score(context + phrase) - self.score(context)


def make_decoding_workload(
    tool: str, directory: Path, texts: list[str], references: list[str]
) -> Workload:
    import sacrebleu

    model = fastnlp.load(directory / "channel")

    def measure_bleu(translations: list[str]) -> str:
        return (
            f"BLEU {sacrebleu.corpus_bleu(translations, [references], tokenize='none').score:.1f}"
        )

    if tool == "fastnlp":
        return Workload(lambda: model.translate(texts, threads=1), measure_bleu)
    from nltk.translate import PhraseTable, StackDecoder

    table = PhraseTable()
    weights = model.weights
    joined_texts = f" {' '.join(texts)} "
    scales = [weights[name] for name in ("channel", "channel_words", "direct", "direct_words")]
    for line in read_lines(directory / "phrases"):
        source, target, scores = (tuple(field.split()) for field in line.split(" ||| "))
        if f" {' '.join(source)} " in joined_texts and not (
            source in table and len(table.translations_for(source)) == 20
        ):
            log_scores = [math.log(max(float(score), 1e-40)) for score in scores]
            table.add(source, target, sum(map(float.__mul__, log_scores, scales, strict=True)))
    for word in joined_texts.split():
        if (word,) not in table:
            table.add((word,), (word,), 0.0)
    decoder = StackDecoder(
        table, NltkLanguageModel(fastnlp.load(directory / "lm"), weights["language"])
    )
    decoder.word_penalty = -weights["words"]
    decoder.distortion_factor = math.exp(weights["distortion"])
    return Workload(
        lambda: [" ".join(decoder.translate(text.split())) for text in texts], measure_bleu
    )


def test_decoding(compare_benchmark: CompareBenchmark, data: GetDataPath, workspace: Path) -> None:
    train, test = (
        [data(f"mt/multi30k.{part}.{language}") for language in ("de", "en")]
        for part in ("train", "test2016")
    )
    lm = fastnlp.NgramLM.train(train[1])
    model = fastnlp.NoisyChannel.train(fastnlp.Bitext(*train), lm=lm)
    lm.save(workspace / "lm")
    model.save(workspace / "channel")
    model.export(workspace / "phrases")
    bleu = model.evaluate(fastnlp.Bitext(*test), tokenize="none").bleu
    print(f"BLEU on all of test2016: {bleu:.1f}")
    assert bleu >= 30
    pairs = [
        pair for pair in zip(*map(read_lines, test), strict=True) if len(pair[0].split()) <= 10
    ]
    arguments = [workspace, *map(list, zip(*pairs[:20], strict=True))]
    job = "translating by phrases, one thread"
    corpus = "20 de-en sentences of up to 10 words"
    compare_with_module(
        compare_benchmark,
        job,
        corpus,
        make_decoding_workload,
        "nltk",
        arguments,
        target=100,
        rounds=1,
    )

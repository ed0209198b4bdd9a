"""A model file with one changed byte fails verification, and using it raises only `ValueError`."""

import contextlib
import os
import random

import pytest

import fastnlp
from fastnlp import CRF, HMM, FormatError, MixtureLM, NgramCounts, NgramLM
from tests.support.models import BITEXT, LABELS, MODEL_FACTORIES, TAGGED, TEXTS, compute_outputs

#: The operations to try on the models of each class, beside `compute_outputs`.
OPERATIONS = {
    fastnlp.LanguageModel: [
        lambda model: model.generate("the", seed=0),
        lambda model: model.next_words("the"),
        lambda model: model.evaluate(TEXTS),
    ],
    NgramLM: [
        lambda model: model.prune(1e-3).log_prob("the cat"),
        lambda model: MixtureLM([model, model]).to_ngram(),
        lambda model: model.compact(2),
        lambda model: model.export(os.devnull, "kenlm"),
    ],
    NgramCounts: [
        lambda model: (model + NgramCounts.train(["new"], order=3, lowercase=True)).most_common(),
        lambda model: NgramLM.train(model, prune=[1]).log_prob("the cat"),
        lambda model: model.held_out_table(TEXTS),
    ],
    fastnlp.Aligner: [
        lambda model: model.updated(model.expected_counts(BITEXT)).align(BITEXT, "grow-diag"),
        lambda model: model.align(BITEXT),
        lambda model: model.lexicon(),
    ],
    fastnlp.Tagger: [
        lambda model: model.tag_batch(TEXTS),
        lambda model: model.k_best(TEXTS[0]),
        lambda model: model.evaluate(TAGGED),
    ],
    HMM: [lambda model: HMM.train_unsupervised(TEXTS, base=model, iterations=1).sample()],
    CRF: [lambda model: CRF.train(TAGGED, base=model, iterations=1)],
    fastnlp.HmmCounts: [lambda model: MODEL_FACTORIES["hmm"]().updated(model + model)],
    fastnlp.BrownClusters: [
        lambda model: model.cut(2),
        lambda model: model.members("0"),
        lambda model: fastnlp.ClassLM.train(TEXTS, model),
    ],
    fastnlp.Classifier: [lambda model: model.evaluate(TEXTS, LABELS)],
    fastnlp.NaiveBayes | fastnlp.LogisticRegression: [lambda model: model.explain(TEXTS[0])],
    fastnlp.FastText: [lambda model: model.export(os.devnull, prepared=True)],
    fastnlp.TopicModel: [
        lambda model: model.evaluate(TEXTS),
        lambda model: model.removed,
        lambda model: model.top_words(),
    ],
    fastnlp.LDA | fastnlp.PLSA: [
        lambda model: model.updated(model.expected_counts(TEXTS), rate=0.5)
    ],
    fastnlp.TopicCounts: [lambda model: MODEL_FACTORIES["lda"]().updated(model + model)],
    fastnlp.Translator: [lambda model: model.translate("the", beam=1)],
    fastnlp.WordVectors: [lambda model: model.most_similar(model.matrix[:1])],
    fastnlp.Word2Vec: [
        lambda model: fastnlp.Word2Vec.train(TEXTS, base=model, sample=0, epochs=1, threads=1)
    ],
    fastnlp.Cooccurrences: [lambda model: fastnlp.PmiVectors.train(model + model, dim=2)],
    fastnlp.Tokenizer: [lambda model: model.decode(model.annotate(TEXTS, TEXTS).ids)],
    fastnlp.WordCounts: [lambda model: fastnlp.Tokenizer.train(model + model, vocab_size=270)],
    NgramLM | NgramCounts | fastnlp.CompactLM | fastnlp.Tokenizer | fastnlp.WordVectors
    | fastnlp.Cooccurrences | fastnlp.BrownClusters | fastnlp.WordCounts | CRF: [
        lambda model: model.export(os.devnull)
    ],
}  # fmt: skip


def get_operations(model):
    return [
        compute_outputs,
        *(
            operation
            for classes, operations in OPERATIONS.items()
            if isinstance(model, classes)
            for operation in operations
        ),
    ]


@pytest.mark.filterwarnings("ignore")
def test_corruption_fails_verification_and_raises_only_value_errors(model_path, tmp_path):
    contents = model_path.read_bytes()
    generator = random.Random(0)
    # A network is slower to run, and is mostly weights, in which no change can cause a panic.
    is_network = hasattr(fastnlp.load(model_path), "weights") and len(contents) > 5000
    loaded_count = 0
    for trial in range(100 if is_network else 300):
        data = bytearray(contents)
        data[generator.randrange(len(data))] ^= generator.choice([1, 2, 4, 16, 128, 255])
        corrupt_path = tmp_path / f"corrupt{trial}"
        corrupt_path.write_bytes(data)
        with pytest.raises(FormatError):
            fastnlp.info(corrupt_path)
        try:
            model = fastnlp.load(corrupt_path)
        except FormatError:
            continue
        loaded_count += 1
        for operation in get_operations(model):
            with contextlib.suppress(ValueError):
                operation(model)
    assert loaded_count > 0

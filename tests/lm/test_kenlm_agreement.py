"""Agreement of estimation and scoring with KenLM."""

import math
import shutil
import subprocess

import numpy as np
import pytest

from fastnlp import MixtureLM, NgramLM
from tests.reference.ngram import parse_arpa


@pytest.mark.skipif(not shutil.which("lmplz"), reason="lmplz is not on PATH")
@pytest.mark.parametrize(
    ("order", "prune", "sentence_count"),
    [
        (2, [0], None),
        (3, [0], None),
        (5, [0], None),
        (5, [0, 0, 1], None),
        (4, [1, 1, 2], None),
        (9, [0], None),
        (3, [0], 4),
    ],
)
def test_every_probability_and_backoff_agrees_with_lmplz(
    train_sentences, tmp_path, export_arpa, order, prune, sentence_count
):
    corpus = ["", *train_sentences[-(sentence_count or 0) :]]
    options = ["-o", order, "-S", "100M", "-T", tmp_path, "--discount_fallback", "--prune", *prune]
    process = subprocess.run(
        ["lmplz", *map(str, options)],
        input="".join(f"{line}\n" for line in corpus).encode(),
        capture_output=True,
        check=True,
    )
    expected = parse_arpa(process.stdout.decode())
    actual = parse_arpa(export_arpa(NgramLM.train(corpus, order=order, prune=prune)))
    assert actual.keys() == expected.keys()
    np.testing.assert_allclose(
        [actual[ngram] for ngram in expected], list(expected.values()), atol=1e-5, rtol=0
    )


def train_merged_mixture(texts):
    middle = len(texts) // 2
    models = [NgramLM.train(texts[:middle]), NgramLM.train(texts[middle:], order=3)]
    return MixtureLM(models).to_ngram()


MODEL_FACTORIES = {
    "kneser-ney": NgramLM.train,
    "count-pruned": lambda texts: NgramLM.train(texts, prune=[1, 1, 2]),
    "entropy-pruned": lambda texts: NgramLM.train(texts).prune(1e-5),
    "absolute": lambda texts: NgramLM.train(texts, order=3, smoothing="absolute"),
    "add-k": lambda texts: NgramLM.train(texts, order=2, smoothing="add-k"),
    "stupid-backoff": lambda texts: NgramLM.train(texts, smoothing="stupid-backoff"),
    "chars": lambda texts: NgramLM.train(texts, order=6, tokenizer="chars"),
    "mixture": train_merged_mixture,
}


@pytest.mark.parametrize("name", MODEL_FACTORIES)
def test_kenlm_gives_exported_arpa_the_same_scores(
    kenlm, train_sentences, held_out_sentences, tmp_path, name
):
    model = MODEL_FACTORIES[name](train_sentences)
    model.export(tmp_path / "m.arpa")
    peer = kenlm.Model(str(tmp_path / "m.arpa"))
    for bos, eos in [(True, True), (False, False)]:
        actual = model.token_scores(held_out_sentences, bos=bos, eos=eos)
        expected = [
            full_score
            for text in held_out_sentences
            for full_score in peer.full_scores(" ".join(model.tokenize(text)), bos, eos)
        ]
        log10_probs, orders, oov = map(list, zip(*expected, strict=True))
        np.testing.assert_allclose(actual.log_probs.values / math.log(10), log10_probs, atol=1e-5)
        assert actual.orders.values.tolist() == orders
        assert actual.oov.values.tolist() == oov

"""Neural translation and beam search."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastnlp
from fastnlp import Notice, Seq2Seq
from fastnlp.neural.autograd import Batch, Tape, Worker
from fastnlp.neural.models.seq2seq.beam_search import beam_search
from fastnlp.neural.models.seq2seq.network import EncoderDecoder
from tests.reference.gradients import make_random_weights

from .datasets import SMALL_SEQ2SEQ_OPTIONS, make_reversal_pairs

pytestmark = pytest.mark.filterwarnings("ignore::fastnlp.Notice")


@pytest.mark.parametrize(
    ("architecture", "attention"), [("transformer", "dot"), ("lstm", "additive"), ("gru", "none")]
)
def test_training_learns_to_reverse_word_order(architecture, attention):
    trained = Seq2Seq.train(
        make_reversal_pairs(1500, 0),
        architecture=architecture,
        attention=attention,
        epochs=7,
        **SMALL_SEQ2SEQ_OPTIONS,
    )
    sources, targets = zip(*make_reversal_pairs(100, 1), strict=True)
    for beam in (1, 5):
        assert np.mean(np.array(trained.translate(sources, beam=beam)) == targets) > 0.9


@given(st.integers(0, 999), st.sampled_from([0, 0.6, 1]))
def test_a_wide_beam_finds_the_enumerated_best(seed, penalty):
    def get_log_probs(sentence, text):
        return np.log(np.random.default_rng([seed, sentence, len(text), *text]).dirichlet([1] * 3))

    def decode_step(sentences, parents, ids):
        prefixes[:] = [[*prefixes[parent], id] for parent, id in zip(parents, ids, strict=True)]
        log_probs = np.array(list(map(get_log_probs, sentences, prefixes, strict=True)))
        return np.tile(np.arange(3), (len(ids), 1)), log_probs

    def score_hypothesis(sentence, ids):
        tokens = [2, *ids, 2]
        total = sum(
            get_log_probs(sentence, tokens[:index])[tokens[index]]
            for index in range(1, len(tokens))
        )
        return total / (len(ids) + 1) ** penalty

    prefixes = [[]]
    max_lengths = np.array([4, 1, 3])
    for sentence, hypothesis in enumerate(beam_search(decode_step, max_lengths, 2, 100, penalty)):
        candidates = (
            ids
            for size in range(max_lengths[sentence])
            for ids in itertools.product([0, 1], repeat=size)
        )
        assert tuple(hypothesis.ids) == max(
            candidates, key=lambda ids: score_hypothesis(sentence, ids)
        )


@pytest.mark.parametrize(
    "network",
    [
        EncoderDecoder("transformer", "dot", 2, 8, 2, 9),
        EncoderDecoder("lstm", "additive", 2, 8, 1, 9),
    ],
    ids=str,
)
def test_search_is_exact_with_a_one_word_vocabulary(network, translator):
    """With one word and the boundary token, the beam holds every possible text."""
    weights = {
        name: 4 * tensor.data for name, tensor in make_random_weights(network.get_shapes(2)).items()
    }
    tiny = Seq2Seq(translator.tokenizer, network, weights, {})
    tiny._boundary_id = 1
    source_lengths = np.array([2, 1])
    hypotheses = tiny._search_batch(Worker(), Batch(np.zeros(3, np.uint32), source_lengths), 50, 1)
    for source_length, best in zip(source_lengths, hypotheses, strict=True):
        source, *targets = (
            Batch(np.zeros(length, np.uint32), np.array([length]))
            for length in (source_length, *range(3 * source_length + 10))
        )
        scores = [
            tiny._score_pairs(Tape(), tiny._weights, source, target).mean() for target in targets
        ]
        assert (len(best.ids), best.score) == (
            np.argmax(scores),
            pytest.approx(max(scores), abs=1e-4),
        )


def test_translations_keep_record_order(translator, write_file):
    sources, targets = zip(*make_reversal_pairs(300, 2), strict=True)
    assert translator.translate(["", " ", *sources], threads=3) == ["", "", *targets]
    assert translator.translate(write_file("\ufeffeins zwei .\r\n\r\nvier .")) == [
        "two one .",
        "",
        "four .",
    ]
    assert (translator.translate("drei ."), translator.translate([])) == ("three .", [])
    correct_score, incorrect_score = translator.log_prob(
        [("eins zwei .", "two one ."), ("eins zwei .", "one two .")]
    )
    assert correct_score > -1 > incorrect_score


def test_long_input_is_segmented_or_rejected(translator):
    sources, targets = (
        " ".join(side)
        for side in zip(*[("eins zwei drei .", "three two one .")] * 100, strict=True)
    )
    with pytest.warns(Notice, match="translated in segments: 1"):
        assert translator.translate(sources) == targets
    with pytest.raises(ValueError, match=r"pair 1 has .* tokens on a side"):
        translator.log_prob([("eins", "one"), (sources, targets)])
    with pytest.warns(Notice, match="training pairs skipped .*: 2"):
        Seq2Seq.train([("a", "b"), ("", "b"), ("a " * 9, "b")], sequence_length=8, dim=4, epochs=1)


def test_attention_weights_are_normalized_and_plotted(translator):
    source, target, weights = translator.attention("eins vier fünf .")
    assert (source, target[:3]) == (["eins", "vier", "fünf", ".", "</s>"], ["five", "four", "one"])
    assert weights.shape == (1, 1, 5, 5) and weights.sum(axis=-1) == pytest.approx(1, abs=1e-5)
    pytest.importorskip("matplotlib")
    axes = translator.plot("eins vier fünf .").axes[0]
    assert axes.images[0].get_array().data == pytest.approx(weights[0, 0].T)


def test_bleu_matches_sacrebleu(translator):
    sacrebleu = pytest.importorskip("sacrebleu")
    sources, targets = map(list, zip(*make_reversal_pairs(50, 4), strict=True))
    targets[:10] = ["one two three"] * 10
    expected = sacrebleu.corpus_bleu(translator.translate(sources), [targets], force=True).score
    assert 50 < translator.evaluate(fastnlp.Bitext(sources, targets)).bleu == expected < 100


@pytest.mark.parametrize(
    ("bitext", "options", "message"),
    [
        ([], {}, "empty"),
        (["no mark"], {}, "between two sides"),
        (make_reversal_pairs(3, 0), {"attention": "none"}, "attention must be"),
        (make_reversal_pairs(3, 0), {"architecture": "gru", "dim": 5}, "even"),
        (make_reversal_pairs(3, 0), {"validation": [("a", "")]}, "every validation pair"),
    ],
)
def test_invalid_training_raises_a_specific_error(bitext, options, message):
    with pytest.raises(ValueError, match=message):
        Seq2Seq.train(bitext, **options)

"""Phrase tables and the noisy-channel decoder, against enumeration."""

import collections
import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastnlp import Aligner, NgramLM, NoisyChannel
from tests.translate.support import PAIRS, generate_pairs

pytestmark = pytest.mark.filterwarnings("ignore::fastnlp.Notice")
PHRASE_SCORE_NAMES = ["channel", "channel_words", "direct", "direct_words"]


@pytest.fixture(scope="module")
def components():
    return {"aligner": Aligner.train(PAIRS), "lm": NgramLM.train([e for _, e in PAIRS], order=3)}


@pytest.fixture(scope="module")
def model(components):
    return NoisyChannel.train(PAIRS, phrase_length=3, **components)


@pytest.fixture(scope="module")
def table(model, tmp_path_factory):
    model.export(path := tmp_path_factory.mktemp("moses") / "table")
    entries = collections.defaultdict(dict)
    for line in path.read_text().splitlines():
        source, target, scores = line.split(" ||| ")
        entries[source][target] = dict(
            zip(PHRASE_SCORE_NAMES, map(float, scores.split()), strict=True)
        )
    return dict(entries)


def test_phrase_table_has_the_span_pairs_consistent_with_the_links(components, table):
    counts = collections.Counter()
    totals = [collections.Counter(), collections.Counter()]
    for pair, links in zip(
        PAIRS, components["aligner"].align(PAIRS, "grow-diag-final-and"), strict=True
    ):
        sides = [text.split() for text in pair]
        spans = [
            [range(a, b) for a, b in itertools.combinations(range(len(words) + 1), 2) if b - a <= 3]
            for words in sides
        ]
        for span_pair in itertools.product(*spans):
            inside = [(i in span_pair[0], j in span_pair[1]) for i, j in links]
            if (True, True) in inside and all(
                in_source == in_target for in_source, in_target in inside
            ):
                f, e = (" ".join(sides[side][i] for i in span_pair[side]) for side in (0, 1))
                counts[f, e] += 1
                totals[0][f] += 1
                totals[1][e] += 1
    assert {(f, e) for f in table for e in table[f]} == set(counts)
    for (f, e), count in counts.items():
        actual = [table[f][e][name] for name in ("direct", "channel")]
        assert actual == pytest.approx([count / totals[0][f], count / totals[1][e]], rel=1e-4)


def enumerate_derivations(table, words, uncovered, previous_end, limit):
    """Yields the target phrases and the features of each derivation, without the LM's."""
    if not uncovered:
        yield [], collections.Counter()
    for start, end in itertools.combinations(range(len(words) + 1), 2):
        span = set(range(start, end))
        source = " ".join(words[start:end])
        if not span <= uncovered or abs(start - previous_end) > limit:
            continue
        if start > min(uncovered) and end - min(uncovered) > limit:
            continue
        unknown = {source: {"unknown": math.e}} if len(span) == 1 else {}
        for target, scores in table.get(source, unknown).items():
            features = {name: math.log(score) for name, score in scores.items()}
            features |= {
                "words": len(target.split()),
                "phrases": 1,
                "distortion": abs(start - previous_end),
            }
            for phrases, feature_sums in enumerate_derivations(
                table, words, uncovered - span, end, limit
            ):
                feature_sums.update(features)
                yield [target, *phrases], feature_sums


@settings(max_examples=25)
@given(st.lists(st.sampled_from("abcde?"), min_size=1, max_size=3), st.sampled_from([0, 2, 63]))
def test_an_unbounded_beam_finds_the_enumerated_best(model, components, table, words, limit):
    weights = model.weights
    best_scores = {}
    for phrases, feature_sums in enumerate_derivations(
        table, words, set(range(len(words))), 0, limit
    ):
        text = " ".join(phrases)
        feature_sums["language"] = components["lm"].log_prob(text)
        best_scores[text] = max(
            best_scores.get(text, -math.inf),
            sum(weights[key] * feature_sums[key] for key in feature_sums),
        )
    options = {"beam": 10**9, "distortion_limit": limit, "choices": 10**6}
    actual = model.n_best(" ".join(words), 5, **options)
    expected = sorted(best_scores.values(), reverse=True)[:5]
    assert [entry.score for entry in actual] == pytest.approx(expected, abs=2e-3)
    assert model.translate(" ".join(words), **options) == actual[0].text
    for text, score, feature_sums, spans in actual:
        assert score == pytest.approx(best_scores[text], abs=2e-3)
        assert score == pytest.approx(
            sum(weights[key] * feature_sums[key] for key in feature_sums), abs=2e-3
        )
        assert sorted(index for span in spans for index in range(*span)) == list(range(len(words)))


@pytest.mark.parametrize("beam", [1, 200])
def test_each_text_gets_one_translation_at_any_thread_count(model, beam):
    texts = ["", "a d", "Köln", " ", "a d c " * 300, *(f for f, _ in generate_pairs(300, 1))]
    actual = model.translate(texts, beam=beam, threads=3)
    assert actual == model.translate(texts, beam=beam, threads=1)
    assert [actual[index] for index in (0, 2, 3)] == ["", "Köln", ""] and len(actual) == len(texts)
    assert sorted(actual[1].split()) == ["u", "z"] and 800 < len(actual[4].split()) < 1200


def test_phrase_length_1_translates_word_by_word(components):
    model = NoisyChannel.train(PAIRS, phrase_length=1, **components)
    assert model.n_best("a d", 1, distortion_limit=0)[0].spans == [(0, 1), (1, 2)]
    assert model.translate("a d", distortion_limit=0) == "u z"


def test_tuning_raises_bleu_from_poor_initial_weights(model):
    pytest.importorskip("sacrebleu")
    held_out = generate_pairs(60, 2)
    untuned = model.with_weights(words=-3, distortion=0.5)
    assert untuned.tuned(held_out).evaluate(held_out).bleu > untuned.evaluate(held_out).bleu + 5


def test_invalid_options_raise(model, components):
    with pytest.raises(ValueError, match="same tokenizer and case"):
        NoisyChannel.train(PAIRS, lowercase=True, **components)
    with pytest.raises(ValueError, match="weight's name"):
        model.with_weights(length=1)
    with pytest.raises(ValueError, match="weights must be"):
        model.with_weights(words=math.nan)
    with pytest.raises(ValueError, match="distortion_limit"):
        model.translate("a", distortion_limit=64)
    with pytest.raises(ValueError, match="empty"):
        model.tuned([])

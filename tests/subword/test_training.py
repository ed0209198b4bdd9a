"""`Tokenizer.train`."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastnlp import Notice, Tokenizer
from tests.reference.subword import apply_merge, learn_merges
from tests.subword.support import MODEL_TYPES, ignore_small_vocabulary_notice

pytestmark = ignore_small_vocabulary_notice


def test_bpe_learns_the_merges_of_a_worked_example():
    tokenizer = Tokenizer.train({"low": 5, "lower": 2, "newest": 6, "widest": 3}, vocab_size=260)
    assert tokenizer.merges == [("e", "s"), ("es", "t"), ("l", "o"), ("lo", "w")]
    assert tokenizer.tokenize("lowest low") == ["low", "est", "Ġ", "low"]


@given(
    st.dictionaries(
        st.text("aabc", min_size=1, max_size=80), st.integers(1, 5), min_size=1, max_size=8
    ),
    st.text("abc", max_size=90),
)
def test_merges_and_tokens_match_the_reference(word_counts, word):
    tokenizer = Tokenizer.train(word_counts, vocab_size=290)
    assert tokenizer.merges == learn_merges(word_counts, tokenizer.vocabulary[:256], 290)
    expected = list(word)
    for pair in tokenizer.merges:
        expected = apply_merge(expected, pair)
    assert tokenizer.tokenize(word) == expected


@pytest.mark.parametrize("model", MODEL_TYPES)
def test_tokens_respect_min_frequency_and_max_token_length(train_sentences, model):
    tokenizer = Tokenizer.train(
        [*train_sentences, "zqxj"],
        vocab_size=9000,
        model=model,
        min_frequency=5,
        max_token_length=4,
    )
    stems = [
        token.removeprefix("##").removesuffix("</w>")
        for token in tokenizer.vocabulary
        if token[0] not in "<["
    ]
    assert max(map(len, stems)) == 4
    assert "qx" not in stems
    assert 500 < tokenizer.vocab_size < 9000


def test_continuing_from_a_base_equals_training_in_one_run(train_sentences, tokenizers_by_model):
    base = Tokenizer.train(train_sentences, vocab_size=700, special_tokens=["<|end|>"])
    actual = Tokenizer.train(train_sentences, vocab_size=1200, base=base)
    assert actual == tokenizers_by_model["bpe"]


def test_continuing_on_new_text_keeps_the_ids_of_the_base(train_sentences):
    base = Tokenizer.train(train_sentences, vocab_size=700, special_tokens=["<|end|>"])
    extended = Tokenizer.train(
        ["привет мир"] * 3, vocab_size=720, base=base, special_tokens=["<|new|>"]
    )
    assert extended.vocabulary[:701] == (*base.vocabulary, "<|new|>")
    assert len(extended.encode("привет")) == 1
    assert extended.encode(train_sentences[0]) == base.encode(train_sentences[0])


@pytest.mark.parametrize("model", MODEL_TYPES)
def test_a_word_of_300000_characters_trains_and_encodes(model):
    word = "".join(random.Random(0).choices("ACGT", k=300_000))
    tokenizer = Tokenizer.train([word], vocab_size=400, model=model)
    ids = tokenizer.encode(word, add_special_tokens=False)
    assert tokenizer.vocab_size == 400
    if model == "wordpiece":
        assert ids == [tokenizer.token_to_id("[UNK]")]
    else:
        assert tokenizer.decode(ids) == word
        assert len(ids) < 150_000


def test_a_small_memory_budget_omits_rare_words_with_a_notice():
    digits_to_letters = str.maketrans("0123456789", "ghijklmnop")
    texts = [f"common {number:x}".translate(digits_to_letters) for number in range(200_000)]
    with pytest.warns(Notice, match="within `memory`"):
        tokenizer = Tokenizer.train(texts, vocab_size=300, memory="2MB")
    assert tokenizer.tokenize("common") == ["common"]


@pytest.mark.parametrize(
    ("options", "message", "parameter_names"),
    [
        ({"vocab_size": 100}, "starts with 256", ["vocab_size"]),
        ({"pattern": "gpt3"}, "or a regular expression", ["pattern"]),
        ({"pattern": "gpt4", "model": "unigram"}, "applies only to", ["pattern", "model"]),
        ({"special_tokens": "<s>"}, "must be a list", ["special_tokens"]),
    ],
)
def test_an_invalid_option_is_named_as_data(options, message, parameter_names):
    with pytest.raises(ValueError, match=message) as error:
        Tokenizer.train(["a"], **options)
    assert [parameter.name for parameter in error.value.args[0].parameters] == parameter_names


def test_invalid_inputs_are_rejected(tokenizers_by_model):
    with pytest.raises(ValueError, match="corpus is empty"):
        Tokenizer.train([""])
    with pytest.raises(ValueError, match=r"pattern .* is not supported"):
        Tokenizer.train(["a"], pattern="([")
    with pytest.raises(ValueError, match="`base` must be a BPE"):
        Tokenizer.train(["a"], base=tokenizers_by_model["unigram"])
    with pytest.raises(ValueError, match="cannot be combined with `base`"):
        Tokenizer.train(["a"], base=tokenizers_by_model["bpe"], lowercase=True)

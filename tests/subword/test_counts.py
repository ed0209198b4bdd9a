"""`WordCounts`."""

import pytest

from fastnlp import Notice, Tokenizer, WordCounts, _core
from fastnlp._internal.job import Job
from fastnlp.subword.configs import make_byte_level_config
from tests.subword.support import MODEL_TYPES, ignore_small_vocabulary_notice


@ignore_small_vocabulary_notice
@pytest.mark.parametrize("model", MODEL_TYPES)
def test_tokenizer_is_independent_of_shards_and_threads(large_file, serialize_model, model):
    lines = large_file.read_text().splitlines()
    counts = WordCounts.train(lines[:999], model=model) + WordCounts.train(lines[999:], model=model)
    actual = Tokenizer.train(counts, vocab_size=900, model=model, threads=5)
    expected = Tokenizer.train(large_file, vocab_size=900, model=model, threads=1)
    assert serialize_model(actual) == serialize_model(expected)
    with pytest.raises(ValueError, match="split into words differently"):
        Tokenizer.train(counts, model=model, lowercase=True)


def test_counts_have_64_bits():
    assert Tokenizer.train({"ab": 2**32 + 1, "cd": 2**31}, vocab_size=257).merges == [("a", "b")]
    actual = WordCounts.train({"a b a": 2**40}).items()
    assert actual == [(" a", 2**40), (" b", 2**40), ("a", 2**40)]


def test_words_evicted_for_memory_are_independent_of_threads(serialize_model):
    texts = [f"common {'abcdefghij'[index % 10]}{index} {index % 977}" for index in range(900_000)]
    with pytest.warns(Notice, match="rare words discarded"):
        expected = WordCounts.train(texts, memory="100MB", threads=1)
    with pytest.warns(Notice, match="rare words discarded"):
        actual = WordCounts.train(texts, memory="100MB", threads=3)
    assert serialize_model(actual) == serialize_model(expected)


@pytest.mark.parametrize(
    "select_component",
    [
        lambda config: config,
        lambda config: config["model"],
        lambda config: config["pre_tokenizer"]["pretokenizers"][0],
    ],
)
def test_the_bindings_reject_an_unknown_config_field_at_any_depth(select_component):
    config = make_byte_level_config("gpt4")
    assert _core.WordCounts.from_texts([("a", 1)], config, Job()).word_count == 1
    select_component(config)["misspelled"] = True
    with pytest.raises(TypeError, match="unknown option `misspelled`"):
        _core.WordCounts.from_texts([("a", 1)], config, Job())

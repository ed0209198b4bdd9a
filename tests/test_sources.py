"""Sources other than files: iterables, and the columns of Arrow, pandas and polars."""

import io
import sqlite3
from pathlib import Path

import pytest

from fastnlp import NgramLM


@pytest.mark.parametrize("text", ["the cat sat", "long " * 5000, "nul\0"])
def test_a_str_is_a_path_in_methods_over_a_corpus(lm, text):
    for method in (NgramLM.train, lm.perplexity):
        with pytest.raises(FileNotFoundError, match="put texts in a list"):
            method(text)


@pytest.mark.parametrize("source", [[], [""], [" ", "\t"], [[]], iter([])])
def test_an_empty_corpus_is_an_error(lm, source):
    for method in (NgramLM.train, lm.perplexity):
        with pytest.raises(ValueError, match="corpus is empty"):
            method(source)


def make_arrow_sources(texts):
    pyarrow = pytest.importorskip("pyarrow")
    yield from (
        pyarrow.array(texts, dtype)
        for dtype in (pyarrow.string(), pyarrow.large_string(), pyarrow.string_view())
    )
    yield pyarrow.array(["sliced away", *texts])[1:]
    yield pyarrow.chunked_array([texts[:1], [], texts[1:]], pyarrow.string())
    yield pyarrow.array(texts).dictionary_encode()
    yield pyarrow.array([text.split() for text in texts])


def make_pandas_sources(texts):
    pandas = pytest.importorskip("pandas")
    yield from (pandas.Series(texts, dtype=dtype) for dtype in (object, "string", "category"))


def make_polars_sources(texts):
    polars = pytest.importorskip("polars")
    yield from (
        polars.Series(texts),
        polars.Series(texts, dtype=polars.Categorical),
        polars.Series(texts).str.split(" "),
    )


def make_python_sources(texts):
    yield from (
        tuple(texts),
        io.StringIO("\n".join(texts)),
        (tuple(text.split()) for text in texts),
    )
    # A cursor raises an exception if another thread reads it.
    database = sqlite3.connect(":memory:")
    yield (row[0] for text in texts for row in database.execute("select ?", [text]))
    database.close()


@pytest.mark.parametrize(
    "make_sources",
    [make_arrow_sources, make_pandas_sources, make_polars_sources, make_python_sources],
)
def test_columns_and_iterables_give_the_same_results_as_a_list(lm, train_sentences, make_sources):
    expected = lm.log_prob(train_sentences).tolist()
    for source in make_sources(train_sentences):
        assert lm.log_prob(source).tolist() == expected


def test_a_column_with_nulls_or_numbers_is_rejected(lm):
    pyarrow = pytest.importorskip("pyarrow")
    pandas = pytest.importorskip("pandas")
    with pytest.raises(ValueError, match="row 1 is null"):
        lm.log_prob(pyarrow.array(["a", None]))
    with pytest.raises(ValueError, match="holds Int64"):
        lm.log_prob(pyarrow.array([1]))
    with pytest.raises(TypeError, match="pass its column"):
        lm.log_prob(pandas.DataFrame({"text": ["a"]}))


@pytest.mark.parametrize(
    "source", [5, b"bytes", {"text": ["a"]}, ["a", None], ["a", b"b"], [[1, 2]], ["a", Path("b")]]
)
def test_other_objects_are_type_errors(lm, source):
    with pytest.raises(TypeError, match=r"not a source|record \d is"):
        lm.log_prob(source)


def test_an_exception_from_a_generator_propagates_unchanged(train_sentences):
    def generate_then_fail():
        yield from train_sentences * 10
        raise KeyError("from the generator")

    with pytest.raises(KeyError, match="from the generator"):
        NgramLM.train(generate_then_fail())
    with pytest.raises(ValueError, match="record 1 is not valid Unicode"):
        NgramLM.train(["a", "\ud800"])

"""Reading and writing the vector files of other tools."""

import gzip
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastnlp
from fastnlp import FormatError, Notice, WordVectors

FORMATS = ["word2vec", "word2vec-binary", "glove"]
UNUSUAL_WORDS = ["no\xa0break", "\u2009", "\x85", "日本", "1.5", "7", "</s>"]
WORDS = ["the", *UNUSUAL_WORDS, *(f"w{index}" for index in range(3000))]


@pytest.fixture(scope="module")
def vectors():
    rng = np.random.default_rng(0)
    shape = len(WORDS), 30
    return WordVectors.from_arrays(
        WORDS, rng.normal(size=shape) * 10.0 ** rng.integers(-6, 3, shape)
    )


@pytest.fixture
def parse_vectors(write_file):
    """Loads the contents of a file as a dict from each word to its vector."""

    def parse(contents, **options):
        loaded = WordVectors.load(write_file(contents), **options)
        return dict(zip(loaded, loaded.matrix.tolist(), strict=True))

    return parse


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", ["file", "file.gz"])
def test_export_round_trips_exactly(vectors, tmp_path, format, name):
    path = tmp_path / name
    vectors.export(path, format)
    assert fastnlp.info(path)["format"] == format
    for loaded, limit in [(fastnlp.load(path), None), (WordVectors.load(path, limit=2000), 2000)]:
        assert list(loaded) == WORDS[:limit] and (loaded.matrix == vectors.matrix[:limit]).all()


@given(
    st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1, max_size=5),
    st.sampled_from(FORMATS),
)
def test_any_finite_float_round_trips(tmp_path_factory, values, format):
    path = tmp_path_factory.getbasetemp() / "floats"
    WordVectors.from_arrays(["a"], [values]).export(path, format)
    assert WordVectors.load(path, format=format)["a"].tolist() == values


@pytest.mark.parametrize("format", FORMATS)
def test_files_round_trip_through_gensim(vectors, tmp_path, format):
    gensim = pytest.importorskip("gensim.models")
    is_binary = format == "word2vec-binary"
    has_header = format != "glove"
    vectors.export(tmp_path / "fastnlp", format)
    peer = gensim.KeyedVectors.load_word2vec_format(
        tmp_path / "fastnlp", binary=is_binary, no_header=not has_header
    )
    assert peer.index_to_key == WORDS and (peer.vectors == vectors.matrix).all()
    peer.save_word2vec_format(tmp_path / "gensim", binary=is_binary, write_header=has_header)
    reloaded = fastnlp.load(tmp_path / "gensim")
    assert list(reloaded) == WORDS and (reloaded.matrix == vectors.matrix).all()


@pytest.mark.parametrize(
    "contents",
    [
        "2 2\né 1 -2 \n. . . 0.5 1e2 \n",
        "\ufeff\r\n2 2\r\né\t1.0\t-2\r\n\r\n. . .  .5 100",
        "é 1 -2\n. . . 0.5 100\n\n",
        "2 2\né 1 -2\n. . . 0.5 100\n".encode("utf-16"),
        gzip.compress("é +1 -2\n. . . 0.5 100\n".encode()),
    ],
)
def test_text_may_vary_in_whitespace_encoding_and_compression(parse_vectors, contents):
    assert parse_vectors(contents) == {"é": [1, -2], ". . .": [0.5, 100]}


def test_first_of_repeated_words_is_kept(parse_vectors):
    with pytest.warns(Notice, match="repeated words .* left out: 1"):
        assert parse_vectors("A 1 2\na 3 4\nb 5 6\n", lowercase=True) == {"a": [1, 2], "b": [5, 6]}


def test_encoding_and_errors_options_decode_words(parse_vectors):
    assert parse_vectors(b"caf\xe9 1 2\n", encoding="latin1") == {"café": [1, 2]}
    with pytest.warns(Notice, match="invalid bytes"):
        actual = parse_vectors(b"1 1\ncaf\xc3 " + struct.pack("<f", 2), errors="replace")
    assert actual == {"caf\ufffd": [2]}


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "does not start with"),
        ("a,1,2\nb,3,4\n", "space-separated numbers"),
        ("0 5\n", "no vectors"),
        ("3 2\na 1 2\nb 3 4\n", "declares 3 words, but the file has 2"),
        ("1 2\na 1 2\nb 3 4\n", "declares 1 words, but the file has 2"),
        ("2 2\na 1 2\nb 3\n", "line 3: expected a word and 2 numbers"),
        ("a 1 2\nb 0.3 0.4 0.5\n", "line 2: expected a word and 2 numbers"),
        ("a 1 2\nb 3 nan\n", 'line 2: "nan" is not a finite'),
        ("2 2\na 1,5 2\nb 3 4\n", 'line 2: "1,5" is not a finite'),
        ("a 1 2\rb 3 4\r", "carriage return"),
        ("99999999999 99999999999\na 1\n", "1 to 65536"),
        (b"caf\xe9 1 2\n", "line 1: the word .* is not UTF-8"),
        (b"2 2\na " + struct.pack("<2f", 1, 2) + b"b " + bytes(5), "word 2: the file is truncated"),
        (b"9 1\na " + struct.pack("<f", 1), "declares 9"),
        (b"1 1\na " + struct.pack("<f", float("inf")), "not finite"),
    ],
)
def test_malformed_file_raises_format_error(parse_vectors, contents, message):
    with pytest.raises(FormatError, match=message):
        parse_vectors(contents)


def test_decoding_error_carries_its_parameters(parse_vectors):
    with pytest.raises(FormatError) as error:
        parse_vectors(b"caf\xe9 1 2\n")
    assert [parameter.name for parameter in error.value.args[0].parameters] == [
        "encoding",
        "errors",
    ]


def test_options_of_other_formats_are_rejected_for_a_model_file(vectors, tmp_path):
    vectors.save(tmp_path / "model")
    with pytest.raises(ValueError, match="`limit` does not apply"):
        WordVectors.load(tmp_path / "model", limit=5)


@pytest.mark.parametrize("word", ["new york", "", "a\nb"])
def test_export_rejects_words_that_other_tools_cannot_read(tmp_path, word):
    with pytest.raises(ValueError, match="could not read the word"):
        WordVectors.from_arrays([word], [[1]]).export(tmp_path / "file")
    assert not list(tmp_path.iterdir())

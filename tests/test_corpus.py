"""Reading corpus files: encodings, compression, JSONL, tables, Parquet and invalid records."""

import bz2
import csv
import gzip
import io
import json
import lzma
from compression import zstd

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fastnlp import Corpus, FormatError, NgramCounts, NgramLM, Notice

TEXTS = ["naïve café", 'say "hi", twice; ok', "日本語 😀"]
LINES = "".join(f"{text}\n" for text in TEXTS)


@pytest.fixture
def read_corpus(tmp_path):
    def write_and_read(name, data, **options):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return list(Corpus(tmp_path / name, **options))

    return write_and_read


def format_csv(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstd.compress]


@pytest.mark.parametrize(
    "data",
    [
        LINES,
        LINES.rstrip(),
        "\ufeff" + LINES.replace("\n", "\r\n"),
        LINES.encode("utf-16"),
        f"\ufeff{LINES}".encode("utf-16-be"),
    ],
    ids=["clean", "unterminated", "windows", "utf-16", "utf-16-be"],
)
def test_line_ends_and_byte_order_marks_are_detected(read_corpus, data):
    assert read_corpus("t.txt", data) == TEXTS


def test_only_a_line_feed_ends_a_record(read_corpus):
    assert read_corpus("t.txt", "a\rb\u2028c\x85d\n\n\r\nBZh9 e") == [
        "a\rb\u2028c\x85d",
        "",
        "",
        "BZh9 e",
    ]
    assert read_corpus("t.txt", "") == []
    assert read_corpus("t.txt", "x" * 300_000 + "\ny") == ["x" * 300_000, "y"]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("latin-1", "café"),
        ("cp1252", "“x”"),
        ("shift_jis", "日本語"),
        ("euc_kr", "한국"),
        ("utf-16-le", "😀"),
        ("utf_8_sig", "é"),
        ("cp1251", "да"),
    ],
)
def test_python_encoding_names_are_accepted(read_corpus, encoding, text):
    assert read_corpus("t.txt", f"{text}\n".encode(encoding), encoding=encoding) == [text]


def test_transcoding_continues_across_buffers(read_corpus):
    assert read_corpus("t.txt", (LINES * 20_000).encode("utf-16")) == TEXTS * 20_000


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_compression_is_detected_by_content_and_may_have_several_members(read_corpus, compress):
    assert read_corpus("t.dat", compress(LINES.encode()) + compress(b"last\n")) == [*TEXTS, "last"]


@pytest.mark.parametrize("compress", COMPRESSORS)
@pytest.mark.parametrize("name", ["t.txt.gz", "t.csv.gz"])
def test_a_truncated_compressed_file_fails_or_is_read_in_part(read_corpus, compress, name):
    lines = ["text", *(f"line {number**3}" for number in range(150_000))]
    compressed = compress("\n".join(lines).encode())
    with pytest.raises(FormatError, match=rf'{name}, line \d+: .*truncated.*errors="skip"'):
        read_corpus(name, compressed[: len(compressed) * 2 // 3])
    with pytest.warns(Notice, match="corrupt compressed files read only in part: 1"):
        records = read_corpus(name, compressed[: len(compressed) * 2 // 3], errors="skip")
    assert len(records) > 1000
    assert records == lines["csv" in name :][: len(records)]


def test_invalid_bytes_follow_the_error_policy(read_corpus):
    data = b"good\n" * 50_000 + b"caf\xe9\ngood\n\xff\n"
    with pytest.raises(
        FormatError, match=r't\.txt, line 50001: invalid UTF-8.*`encoding`.*errors="replace"'
    ):
        read_corpus("t.txt", data)
    with pytest.warns(Notice, match=r"replaced: 2 \(first at .*line 50001\)"):
        assert read_corpus("t.txt", data, errors="replace")[-3:] == ["caf\ufffd", "good", "\ufffd"]
    with pytest.warns(Notice, match="skipped: 2"):
        assert read_corpus("t.txt", data, errors="skip")[-3:] == ["", "good", ""]
    with pytest.raises(FormatError, match="line 2: invalid shift_jis"):
        read_corpus("t.txt", b"ok\n\x81\n", encoding="shift_jis")
    with pytest.raises(ValueError, match='unknown encoding "ebcdic"'):
        read_corpus("t.txt", b"", encoding="ebcdic")


def test_a_jsonl_field_holds_a_text_or_tokens(read_corpus):
    lines = [json.dumps({"id": [1, {"text": "no"}], "Text": text}) for text in TEXTS]
    assert read_corpus("t.JSONL", "\ufeff" + "\r\n\r\n".join(lines)) == TEXTS
    assert read_corpus(
        "t.json.gz", gzip.compress(b'{"body": ["New York", "is"]}'), field="body"
    ) == [["New York", "is"]]
    assert read_corpus("t.log", '{"body": "a\\nb"}', field="body") == ["a\nb"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"text": "cut', "one JSON object per line"),
        ('["text"]', "one JSON object per line"),
        ('{"body": "x"}', r'no field "text" among \["body"\]; choose one with `field`'),
        ('{"text": null}', 'holds "null", not a string'),
        ('{"text": "\\ud83d"}', "invalid UTF-8"),
    ],
)
def test_an_invalid_jsonl_record_fails_or_is_skipped(read_corpus, line, message):
    data = f'{{"text": "a"}}\n\n{line}\n{{"text": "b"}}\n'
    with pytest.raises(FormatError, match=rf't\.jsonl, line 3: .*{message}.*errors="skip"'):
        read_corpus("t.jsonl", data)
    with pytest.warns(Notice, match="skipped: 1"):
        assert read_corpus("t.jsonl", data, errors="skip") == ["a", "", "b"]


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("title", [[], [["An export, of text"], [], ["", ""]]])
def test_the_csv_header_and_separator_are_detected(read_corpus, delimiter, title):
    rows = [[number, text] for number, text in enumerate([*TEXTS, "", "two\r\nlines"])]
    data = format_csv(
        [*title, ["id", " TEXT"], rows[0], ["", ""], [], *rows[1:]], delimiter=delimiter
    )
    with pytest.warns(Notice, match="empty rows, which are not records: 1"):
        assert read_corpus("t.csv", "\ufeff" + data) == [text for _, text in rows]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text('ab,;"\n\r é', max_size=6)),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_csv_agrees_with_the_standard_library(read_corpus, texts, quoting):
    assert (
        read_corpus("t.csv", format_csv([["n", "text"], *enumerate(texts)], quoting=quoting))
        == texts
    )


def test_tables_may_lack_a_header_or_have_one_column(read_corpus):
    assert read_corpus("t.tsv", 'pos\t"Good" film\r\nneg\t"Bad"\r\n', field=1) == [
        '"Good" film',
        '"Bad"',
    ]
    assert read_corpus("t.tsv", format_csv([["text"], [TEXTS[1]]], delimiter="\t")) == [TEXTS[1]]
    assert read_corpus("t.csv", 'text\nyes, and; no\n"quoted"\n') == ["yes, and; no", "quoted"]
    assert read_corpus("t.tsv", '"id"\t"text"\n \n"1"\t"a\tb"\n') == ["a\tb"]
    assert read_corpus("t.tsv", 'id;text\n1;"a;b"\n') == ["a;b"]
    assert read_corpus("t.csv", "a;1\nb;2\n", field=0) == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("t.tsv", "pos\tgood\n", 'line 1: no header names a column "text".*`field`'),
        (
            "t.csv",
            'id,text\r\n\r\n1,"a\r\nb"\r\n2,c,d\r\n',
            "line 5: 3 columns where the first row has 2",
        ),
        ("t.csv", 'id,text\n1,a\n2,"open\n3,b\n', "line 3: a quote is never closed"),
        ("t.tsv", 'text\tid\n"a\nb"\t1\n', 'line 2: .*format="csv"'),
        ("t.csv", "text,id\ra,1\rb,2\r", "line 1: .*carriage return"),
        ("t.txt", "a\rb\r", "line 1: .*carriage return"),
    ],
)
def test_a_malformed_file_is_reported_with_its_line(read_corpus, name, data, message):
    with pytest.raises(FormatError, match=message):
        read_corpus(name, data)


def test_a_parquet_column_is_read_and_its_nulls_follow_the_error_policy(tmp_path, read_corpus):
    pyarrow = pytest.importorskip("pyarrow")
    parquet = pytest.importorskip("pyarrow.parquet")
    path = tmp_path / "t.parquet"
    parquet.write_table(
        pyarrow.table({"Text": TEXTS * 2000, "nullable": ["a"] * 5999 + [None]}), path
    )
    assert list(Corpus(path)) == TEXTS * 2000
    with pytest.raises(ValueError, match="row 5999 is null"):
        list(Corpus(path, field="nullable"))
    with pytest.warns(Notice, match="skipped: 1"):
        assert list(Corpus(path, field="nullable", errors="skip"))[-2:] == ["a", ""]
    with pytest.raises(FormatError, match="no column 'body'"):
        list(Corpus(path, field="body"))
    with pytest.raises(FormatError, match=r"truncated\.parquet"):
        read_corpus("truncated.parquet", path.read_bytes()[:-20])


def test_globs_are_expanded_unless_the_path_exists(tmp_path):
    for name in ("b.txt", "a.txt", "[ab].txt"):
        (tmp_path / name).write_text(name)
    assert list(Corpus(tmp_path / "?.txt")) == ["a.txt", "b.txt"]
    assert list(Corpus([tmp_path / "b.txt", str(tmp_path / "[ab].txt")])) == ["b.txt", "[ab].txt"]
    assert NgramCounts.train([tmp_path / "a.txt", tmp_path / "b.txt"])["<s>"] == 2
    with pytest.raises(ValueError, match="all name files"):
        NgramLM.train([str(tmp_path / "a.txt")])
    with pytest.raises(IsADirectoryError, match="name its files"):
        Corpus(tmp_path)

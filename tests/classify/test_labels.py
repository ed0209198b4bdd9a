"""Reading labeled files, and validating labels and weights."""

import gzip
import math

import pytest

from fastnlp import Corpus, FormatError, LogisticRegression, NaiveBayes, Notice
from tests.classify.samples import CSV, JSONL, LABELS, TEXTS, TSV


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("a.tsv", TSV),
        ("a.txt", "\ufeff" + TSV.replace("\n", "\r\n\r\n")),
        ("a.tsv.gz", gzip.compress(TSV.encode("utf-16"), mtime=0)),
        ("a.tsv", 'Sentence\tLabel\ngood, "fine" film\tpos\nbad café\tneg\n\t\nfine\tpos\n'),
        ("a", '__label__pos good, "fine" film\nbad café __label__neg\nfine\t__label__pos'),
        ("a.tsv", '"pos"\t"good, ""fine"" film"\n"neg"\t"bad café"\n__label__pos\tfine\n'),
        ("a.csv", CSV),
        ("a.csv", "Reviews of May\n\n" + CSV.replace("\n", "\r\n") + ",\r\n"),
        (
            "a.csv",
            'id;REVIEW;Sentiment\n1;"good, ""fine"" film";pos\n;;\n2;bad café; neg\n3;fine;pos\n',
        ),
        ("a.jsonl", JSONL),
        ("a.jsonl", JSONL.replace('"label"', '"Category"').replace('"neg"', '["neg"]') + "\n"),
    ],
)
def test_every_file_format_gives_the_same_model(name, contents, write_file, serialize_model):
    expected = NaiveBayes.train(TEXTS, LABELS)
    path = write_file(contents, name)
    assert serialize_model(NaiveBayes.train(path)) == serialize_model(expected)
    assert expected.evaluate(str(path)) == expected.evaluate(TEXTS, LABELS)


def test_the_label_column_is_selected_by_index_or_name(write_file):
    headerless = Corpus(write_file("good,1,x\nbad,0,x\n", "a.csv"), field=0)
    assert NaiveBayes.train(headerless, label=1).predict("good") == "1"
    jsonl = write_file('{"text":"a","y":1}\n{"text":"b","y":0}', "a.jsonl")
    assert NaiveBayes.train(jsonl, label="y").labels == ["0", "1"]


def test_an_ambiguous_or_missing_label_column_is_an_error(write_file):
    path = write_file("Text,Topic,Sentiment\nfine,a,x\ndull,b,y\n", "a.csv")
    with pytest.raises(ValueError, match=r"choose.* with `label`"):
        NaiveBayes.train(path)
    assert NaiveBayes.train(path, label="topic").labels == ["a", "b"]
    with pytest.raises(FormatError, match=r'"label".*`label`'):
        NaiveBayes.train(write_file("text,kind\na,b\n", "a.csv"))


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.tsv", TSV + "no label here\n", 'line 4: "no label here" has no label'),
        ("a.tsv", TSV + "\ttext\n", "line 4: .* has no label"),
        ("a.csv", CSV + ",text\n", "line 6: the row has no label"),
        ("a.jsonl", JSONL + '{"text": "a", "label": null}', 'line 4: "null" is no.* label'),
        ("a.jsonl", JSONL + '{"text": "a"}', "line 4: no field .* with `label`"),
    ],
)
def test_a_row_without_a_label_is_an_error_unless_skipped(write_file, name, contents, message):
    path = write_file(contents, name)
    with pytest.raises(FormatError, match=message):
        NaiveBayes.train(path)
    with pytest.warns(Notice, match="skipped: 1"):
        model = LogisticRegression.train(Corpus(path, errors="skip"))
    with pytest.warns(Notice, match="skipped: 1"):
        assert model.evaluate(Corpus(path, errors="skip")).texts == 3


def test_swapped_text_and_label_columns_are_detected(write_file):
    lines = (f"this is the long text of number {number} or so\tpos\n" for number in range(300))
    with pytest.raises(ValueError, match="put the label first"):
        NaiveBayes.train(write_file("".join(lines)))


def test_similar_labels_and_title_lines_get_a_notice(write_file):
    with pytest.warns(Notice, match="'POS' and 'pos' are two classes"):
        NaiveBayes.train(write_file(TSV + "POS\tgreat\n"))
    with pytest.warns(Notice, match="title lines"):
        assert NaiveBayes.train(write_file("Reviews\t\n" + TSV)).labels == ["neg", "pos"]


def test_a_document_is_labeled_by_its_directory(tmp_path, run_cli):
    for name, text in [("en/1", "the cat\r\n\r\nthe dog"), ("en/2", ""), ("fr/1", "le\nchat\n")]:
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(text.encode("utf-16"))
    corpus = Corpus(tmp_path / "in/*/*", format="documents")
    assert list(corpus) == ["the cat\n\nthe dog", "", "le\nchat"]
    assert NaiveBayes.train(corpus).predict(["dog", "chat"]) == ["en", "fr"]
    assert "--input-format documents" in run_cli("classify train in -o model", status=1)


def test_parquet_labels_are_read_from_any_column(tmp_path, serialize_model):
    arrow = pytest.importorskip("pyarrow")
    parquet = pytest.importorskip("pyarrow.parquet")
    path = tmp_path / "a.parquet"
    parquet.write_table(arrow.table({"text": TEXTS, "label": LABELS}), path)
    expected = serialize_model(NaiveBayes.train(TEXTS, LABELS))
    assert serialize_model(NaiveBayes.train(path)) == expected
    columns = {"kind": ["a", "b"], "label": ["x", "y"], "text": [["the", "cat"], ["le", "chat"]]}
    parquet.write_table(arrow.table(columns), path)
    assert NaiveBayes.train(path, label=0).labels == ["a", "b"]
    with pytest.raises(FormatError, match="choose one with `label`"):
        NaiveBayes.train(path, label="sort")


@pytest.mark.parametrize("model_class", [NaiveBayes, LogisticRegression])
@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["x", "x"], {}, 'every text has the label "x"'),
        (["x"], {}, "1 labels, but more texts"),
        (["x", "y", "z"], {}, "2 texts, but 3 labels"),
        (["x", None], {}, "text 1 has no label"),
        (["x", math.nan], {}, "text 1 has no label"),
        (["x", ["x", "y"]], {}, "only FastText"),
        (["x", "y"], {"label": "kind"}, "either `labels` or `label`"),
        (["x", "y"], {"class_weight": {"z": 2}}, '`class_weight` has "z"'),
        (["x", "y"], {"weights": [1]}, "1 weights"),
        (["x", "y"], {"weights": [0, 0]}, "weight of 0"),
    ],
)
def test_invalid_labels_and_weights_are_rejected(model_class, labels, options, message):
    with pytest.raises(ValueError, match=message):
        model_class.train(["a b", "b c"], labels, **options)


def test_texts_need_labels():
    with pytest.raises(TypeError, match="then their labels"):
        NaiveBayes.train(TEXTS)

"""How a `Corpus` finds the text column of a table or of JSONL."""

import json

import pytest

from fastnlp import Corpus, Notice


def test_a_conventional_name_is_used_only_if_it_is_unambiguous(write_file):
    assert list(Corpus(write_file("ID,Sentiment,Review\n1,x,fine\n", "a.csv"))) == ["fine"]
    assert list(Corpus(write_file("Body,Text\nx,fine\n", "a.csv"))) == ["fine"]
    long_record = json.dumps({"body": "x" * 70_000, "text": "fine"})
    assert list(Corpus(write_file(long_record, "a.jsonl"))) == ["fine"]
    with pytest.raises(ValueError, match=r"'review' and 'message'.*`field`"):
        list(Corpus(write_file("Message,Review\nfine,checked\n", "a.csv")))


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("a.csv", "id,text,kind,on\na,fine,post,user\nb,dull,comment,topic\n"),
        ("a.csv", "Export\nid,content\n1,fine\n2,dull\n"),
        ("a.tsv", "note\ttext\nstyle, content, language\tfine\n2\tdull\n"),
        ("a.tsv", "id\tcontent\n1\tfine\n2\tdull\n"),
        ("a.jsonl", f'{{"id": "{"x" * 99_000}", "body": "fine"}}\n{{"body": "dull"}}'),
    ],
    ids=range(5),
)
def test_the_header_determines_the_default_column(write_file, name, contents):
    assert list(Corpus(write_file(contents, name))) == ["fine", "dull"]


def test_only_an_empty_row_between_records_is_reported(write_file, recwarn):
    assert list(Corpus(write_file("id,text\n1,a\n\n2,b\n,\n,\n", "a.csv"))) == ["a", "b"]
    assert not recwarn
    with pytest.warns(Notice, match="empty rows.*: 1 .*line 3"):
        assert list(Corpus(write_file("id,text\n1,a\n,\n2,b\n", "a.csv"))) == ["a", "b"]

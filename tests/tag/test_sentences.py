"""Reading sentences from files and Python objects, and writing them with tags."""

import gzip
import io
import re

import pytest

from fastnlp import CRF, HMM, Corpus, FormatError

SENTENCES = [[("#", "SYM"), ("1/2", "NUM"), ("café", "NOUN")], [("The", "DET"), ("dog", "NOUN")]]
CONLL = "#\tSYM\n1/2\tNUM\ncafé\tNOUN\n\nThe\tDET\ndog\tNOUN\n\n"
CONLLU = """\
# text = # 1/2café
1\t#\t#\tSYM\t$\t_\t0\troot\t_\t_
2-3\t1/2café\t_\t_\t_\t_\t_\t_\t_\t_
2\t1/2\t1/2\tNUM\tCD\t_\t1\tdep\t_\tSpaceAfter=No
3\tcafé\tcafé\tNOUN\tNN\t_\t1\tdep\t_\t_

1\tThe\tthe\tDET\tDT\t_\t2\tdet\t_\t_
1.1\tgone\tgo\tVERB\t_\t_\t_\t_\t_\t_
2\tdog\tdog\tNOUN\tNN\t_\t0\troot\t_\t_

"""


@pytest.fixture
def tag_file(write_file, tmp_path):
    """Returns the output of `tag_to` for a file that contains a text."""

    def run_tagger(model, text, **options):
        model.tag_to(write_file(text, "input"), tmp_path / "output", **options)
        return (tmp_path / "output").read_text(encoding="utf-8")

    return run_tagger


@pytest.mark.parametrize(
    "text",
    [
        CONLL,
        CONLL.strip(),
        CONLL.replace("\t", "  "),
        "\ufeff" + CONLL.replace("\n", "\r\n"),
        CONLL.encode("utf-16"),
        gzip.compress(CONLL.encode()),
        "\n\n" + CONLL.replace("\n\n", "\t\n\t\n \n"),
        "-DOCSTART- -X- O\n\n" + CONLL.replace("\t", " x "),
        "# sent_id = 1\n" + CONLL.replace("\nThe", "\n# a second one\nThe"),
        "Word\tTag\n" + CONLL,
        "word;label\n" + CONLL.replace("\t", ";").replace("\n\n", "\n;\n"),
        re.sub(r"\S+", r'"\g<0>"', CONLL),
        re.sub(r"\S+", r'"\g<0>"', CONLL).replace("\t", ","),
        "#/SYM 1/2/NUM café/NOUN\n\nThe/DET dog/NOUN\n",
    ],
)
def test_file_dialects_give_the_same_model(text, write_file, serialize_model):
    assert serialize_model(CRF.train(write_file(text, "file.tsv"))) == serialize_model(
        CRF.train(SENTENCES)
    )


def test_source_types_give_the_same_model(write_file, serialize_model):
    halves = [
        write_file(half.strip(), f"half{index}")
        for index, half in enumerate(CONLL.split("\n\n")[:2])
    ]
    words, tags = ([[row[column] for row in rows] for rows in SENTENCES] for column in (0, 1))
    for arguments in [
        [halves],
        [str(halves[0].with_name("half*"))],
        [Corpus(write_file(CONLL.encode("latin1")), encoding="latin1")],
        [io.StringIO(CONLL)],
        [(map(list, rows) for rows in SENTENCES)],
        [[" ".join(map("/".join, rows)) for rows in SENTENCES]],
        [words, tags],
        [list(map(" ".join, words)), tags],
    ]:
        assert serialize_model(HMM.train(*arguments)) == serialize_model(HMM.train(SENTENCES))


def test_source_types_give_the_same_tags(write_file):
    texts = write_file('{"text": "The dog"}\n{"text": ""}\n', "texts.jsonl")
    for source in (texts, iter(["The dog", ""]), write_file("The dog\n\n"), [("The", "dog"), ()]):
        assert HMM.train(SENTENCES).tag_batch(source) == [["DET", "NOUN"], []]


def test_conllu_columns_are_read_and_written_by_name(write_file, tag_file):
    path = write_file(CONLLU)
    model = CRF.train(path)
    assert model.top_features(None) == CRF.train(SENTENCES).top_features(None)
    assert (
        model.evaluate(SENTENCES).accuracy
        == model.evaluate(write_file(CONLL, "plain")).accuracy
        == 1
    )
    assert tag_file(model, CONLLU.replace("NOUN", "_")) == CONLLU
    assert tag_file(CRF.train(SENTENCES), CONLLU.replace("NOUN", "X")) == CONLLU
    xpos_model = CRF.train(path, columns=["FORM", 3], target="xpos")
    assert tag_file(xpos_model, CONLLU.replace("NN", "_")) == CONLLU
    assert (
        xpos_model.tag_batch(SENTENCES)
        == xpos_model.tag_batch(path)
        == [["$", "CD", "NN"], ["DT", "NN"]]
    )
    misc_output = tag_file(CRF.train([[("dog", "O")]]), CONLLU)
    assert misc_output.replace("|Tag=O", "").replace("Tag=O", "_") == CONLLU
    assert misc_output.count("Tag=O") == 5


def test_output_preserves_the_input_columns(write_file, tag_file):
    model = HMM.train(SENTENCES)
    assert (
        tag_file(model, "-DOCSTART- x\n\nThe x\ndog y\n")
        == "-DOCSTART- x O\n\nThe x DET\ndog y NOUN\n\n"
    )
    assert (
        tag_file(model, "# id = 1\nThe\tx\n\n\ndog\ty")
        == "# id = 1\nThe\tx\tDET\n\n\ndog\ty\tNOUN\n\n"
    )
    assert tag_file(model, "The\ndog\n\n") == "The DET\ndog NOUN\n\n"
    assert tag_file(model, "The dog\n\ndog\n") == "The/DET dog/NOUN\n\ndog/NOUN\n"
    assert tag_file(model, "The\ndog\n", format="text") == "The/DET\ndog/NOUN\n"
    assert tag_file(model, "The/X dog/X\n") == "The/DET dog/NOUN\n"
    assert (
        tag_file(model, "id\ttoken\tner\n1\tdog\tO\n")
        == "id\ttoken\tner\tpredicted\n1\tdog\tO\tNOUN\n\n"
    )
    char_model = HMM.train([[("a", "B"), ("b", "I")]], tokenizer="chars")
    assert tag_file(char_model, "ab\nab\n\n") == "a/B b/I\na/B b/I\n\n"
    offset_model = CRF.train(write_file("1 The DET x\n2 dog NOUN y\n"), columns=[1], target=-2)
    assert offset_model.tag(["dog"]) == ["NOUN"]
    assert offset_model.evaluate(SENTENCES[1:]).accuracy == 1
    assert tag_file(offset_model, "1 The\n2 dog\n\n") == "1 The DET\n2 dog NOUN\n\n"


def test_malformed_files_are_rejected(write_file, tmp_path):
    for text, options, message in [
        (CONLL + "a\tb\tc\n", {}, "line 8: .* has 3 columns, but the first row has 2"),
        (CONLL * 200 + "word\n", {}, "line 1401: .* has 1 columns"),
        (CONLLU.replace("\tdet", ""), {}, "line 7: .*9 columns"),
        ("Title\n" + CONLL, {}, "one column, and so no tag"),
        (CONLL, {"columns": [0, 5]}, "column 5 is needed"),
        (CONLLU, {"target": "ner"}, 'no column "ner" among id, form'),
        (CONLLU, {"columns": [0]}, "is the id"),
        ("a/X b/Y c/Z d/X e/X\nf/X g\n", {}, 'line 2: "g" is not word/TAG'),
        (CONLL.encode("latin1"), {}, "line 3: invalid UTF-8"),
    ]:
        with pytest.raises(FormatError, match=message):
            CRF.train(write_file(text), **options)
    with pytest.raises(ValueError, match='every tag is "_"'):
        CRF.train(write_file(CONLLU), target="feats")
    with pytest.raises(FileNotFoundError, match="a str is a path"):
        CRF.train("The/DET dog/NOUN")
    with pytest.raises(FormatError, match="line 8"):
        HMM.train(SENTENCES).tag_to(write_file(CONLL + "a\tb\tc\n"), tmp_path / "output")
    assert not (tmp_path / "output").exists()

"""Reading bitexts."""

import gzip
import pickle
from pathlib import Path

import pytest

from fastnlp import Aligner, Bitext, Corpus, FormatError, Notice
from tests.align.support import PAIRS, write_local_file

pytestmark = [
    pytest.mark.filterwarnings("ignore:pairs with an empty side"),
    pytest.mark.usefixtures("in_temp_directory"),
]


def test_every_form_of_a_bitext_gives_the_same_model(serialize_model):
    sources, targets = zip(*PAIRS, strict=True)
    joined = "the house ||| das haus\n\nthe book|||das buch\na book |||\na café ||| ein café\n"
    tabbed = "".join(f"{source}\t{target}\r\n" for source, target in PAIRS)
    forms = [
        write_local_file("joined", joined),
        Path(write_local_file("tabbed.tsv", "\ufeff" + tabbed)),
        write_local_file("packed.gz", gzip.compress(joined.encode())),
        Corpus(
            [
                write_local_file("first", joined[:24]),
                write_local_file("second", tabbed.split("\n", 2)[2]),
            ]
        ),
        joined.splitlines(),
        Bitext(
            write_local_file("source", "\n".join(sources)),
            write_local_file("target", "\n".join(targets) + "\n"),
        ),
        Bitext(iter(sources), [target.split() for target in targets]),
        Bitext(
            write_local_file(
                "wide", "".join(f"7\t{target}\tx\t{source}\n" for source, target in PAIRS)
            ),
            columns=(3, 1),
        ),
        Bitext(write_local_file("latin", joined.encode("latin1")), encoding="latin1"),
        ([source.split(), target] for source, target in PAIRS),
    ]
    assert {serialize_model(Aligner.train(form)) for form in forms} == {
        serialize_model(Aligner.train(PAIRS))
    }
    assert Aligner.train(PAIRS).align("joined") == Aligner.train(PAIRS).align(PAIRS)


def test_quoted_cells_are_unquoted(serialize_model):
    table = write_local_file("table", '"a ""b"" c"\t"x"\t\t\n" a "\t" x "\n"a"\tx\n')
    pairs = [('a "b" c', "x"), ('" a "', '" x "'), ('"a"', "x")]
    assert serialize_model(Aligner.train(table)) == serialize_model(Aligner.train(pairs))
    write_local_file("table.csv", 'en,de\n"a, b",x\n')
    columns = Bitext(*(Corpus("table.csv", field=name) for name in ("en", "de")))
    assert serialize_model(Aligner.train(columns)) == serialize_model(
        Aligner.train([("a, b", "x")])
    )


def test_malformed_bitexts_raise_with_their_location():
    valid_lines = "a ||| b\n" * 40_000
    for bitext, error, message in [
        (
            write_local_file("bare", "\na b\n"),
            FormatError,
            r'bare, line 2: no \|\|\| or tab .* "a b"',
        ),
        (
            write_local_file("late", valid_lines + "a\tb\n"),
            FormatError,
            r"late, line 40001: no \|\|\|",
        ),
        (write_local_file("three", "a\tb\tc\n"), FormatError, "line 1: 3 fields .* `columns`"),
        (Bitext("three", columns=(0, 3)), FormatError, "only 3 fields"),
        (Bitext("late", "three"), FormatError, "late has 40001 lines and three has 1"),
        (
            Bitext(["a"], ["a", "b", "c"]),
            FormatError,
            "the source has 1 lines and the target has 3",
        ),
        ([("a", "b"), "ab"], TypeError, "pair 1 is 'ab'"),
        ([("a", "b", "c")], TypeError, "pair 0"),
        (Bitext(["late"], ["three"]), ValueError, "these all name files"),
        ("a ||| b", FileNotFoundError, "a str is a path"),
    ]:
        with pytest.raises(error, match=message):
            Aligner.train(bitext)


def test_skipped_lines_keep_their_rows_and_failures_write_nothing():
    aligner = Aligner.train(PAIRS)
    write_local_file("text", b"the book\nthe \xff ||| das\nthe book ||| das buch\n")
    with pytest.warns(Notice, match="bad records skipped: 2"):
        assert aligner.align(Bitext("text", errors="skip")) == [[], [], [(0, 0), (1, 1)]]
    with pytest.raises(FormatError):
        aligner.align_to("text", write_local_file("links", "old"))
    assert Path("links").read_text() == "old"


def test_pickles_that_name_the_former_module_load():
    data = pickle.dumps(Bitext(["a ||| b"]), protocol=0)
    former = data.replace(b"fastnlp.bitext\n", b"fastnlp.align.bitext\n")
    assert former != data
    assert Aligner.train(pickle.loads(former)).align([("a", "b")]) == [[(0, 0)]]

"""`fastnlp align`."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import fastnlp
from fastnlp import Aligner, read_links
from fastnlp.cli import fastnlp as command
from tests.align.support import PAIRS, write_local_file

pytestmark = [
    pytest.mark.filterwarnings("ignore:pairs with an empty side"),
    pytest.mark.usefixtures("in_temp_directory"),
]


def test_commands_give_the_results_of_the_api():
    def run_align(line):
        result = CliRunner().invoke(command, ["align", *line.split()], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    write_local_file("text", "".join(f"{source} ||| {target}\n" for source, target in PAIRS))
    run_align("train text -o model --links links")
    aligner = fastnlp.load("model")
    assert read_links("links") == Aligner.train(PAIRS).align(PAIRS)
    for method in ("forward", "reverse"):
        run_align(f"apply model text --symmetrize {method} -o {method}")
    run_align("symmetrize forward reverse --method union -o union")
    assert read_links("union") == aligner.align(PAIRS, "union")
    run_align("apply model text --posteriors --scores --symmetrize 0.5 -o both")
    rows = [line.split("\t") for line in Path("both").read_text().splitlines()]
    assert [float(row[2]) for row in rows] == pytest.approx(aligner.score(PAIRS)[:, 1].tolist())
    assert rows[0][0].split()[0] == "{}-{}:{:.3f}".format(
        *aligner.align(PAIRS, 0.5, posteriors=True)[0][0]
    )
    assert json.loads(run_align("evaluate links links --json"))["aer"] == 0
    run_align("lexicon model --reverse -o lexicon")
    assert Path("lexicon").read_text().count("\n") == len(aligner.lexicon(reverse=True))
    with pytest.raises(ValueError, match="also an input"):
        run_align("train text --links text")

"""Errors and notices show the parameters that they name as options of the running command."""

import errno

import click
import pytest

from fastnlp import Message, Notice, Parameter
from fastnlp.cli.diagnostics import format_diagnostic, format_parameter


@click.command()
@click.option("-k", "--top", "top_k", type=int)
@click.option("--min-count", type=int)
@click.option("--special-token", "special_tokens", multiple=True)
@click.option("--label")
@click.option("--input-format", type=click.Choice(["lines", "csv"]))
@click.option("--format", type=click.Choice(["fastnlp", "arpa"]))
@click.option("--scheduler")
@click.option("--lowercase", is_flag=True)
@click.option("--progress/--no-progress", default=None)
def example_command(**options):
    pass


@pytest.mark.parametrize(
    ("parameter", "expected"),
    [
        (Parameter("min_count"), "--min-count"),
        (Parameter("min_count", 0), "--min-count 0"),
        (Parameter("min_count", quoted=False), "--min-count"),
        (Parameter("top_k"), "--top"),
        (Parameter("top"), "--top"),
        (Parameter("special_tokens"), "--special-token"),
        (Parameter("label", "is spam"), "--label 'is spam'"),
        (Parameter("format"), "--input-format"),
        (Parameter("format", "csv"), "--input-format csv"),
        (Parameter("format", "arpa"), "--format arpa"),
        (Parameter("executor"), "--scheduler"),
        (Parameter("lowercase", True), "--lowercase"),
        (Parameter("progress", False), "--no-progress"),
        # No option of the command sets these.
        (Parameter("lowercase", False), "lowercase=False"),
        (Parameter("format", "conll"), 'format="conll"'),
        (Parameter("memory"), "`memory`"),
        (Parameter("errors", "skip"), 'errors="skip"'),
    ],
)
def test_a_parameter_is_shown_as_the_option_that_sets_it(parameter, expected):
    assert format_parameter(parameter, example_command) == expected


MESSAGE = Message(t"'label=spam' and `min_count` are\ninput; raise {Parameter('min_count')}")
RENDERED = "'label=spam' and `min_count` are input; raise --min-count"


@pytest.mark.parametrize(
    ("diagnostic", "expected"),
    [
        (ValueError(MESSAGE), RENDERED),
        (Notice(MESSAGE), RENDERED),
        (NotADirectoryError(MESSAGE), RENDERED),
        (OSError(errno.ENOSPC, MESSAGE), RENDERED),
        (OSError(errno.ENOSPC, MESSAGE, "a.txt"), f"a.txt: {RENDERED}"),
        (ValueError("use label=spam or `min_count`"), "use label=spam or `min_count`"),
        (ValueError(), ""),
    ],
)
def test_only_the_parameters_of_a_diagnostic_are_rewritten(diagnostic, expected):
    assert format_diagnostic(diagnostic, lambda: example_command) == expected


def test_quoted_input_is_printed_unchanged(run_cli):
    output = run_cli("lm train - --field body -o model", b"not JSON: label=spam\n", status=1)
    assert '"not JSON: label=spam"' in output


def test_an_error_names_the_option_of_the_running_command(run_cli):
    assert "--order must be at least 1" in run_cli("lm train test.txt -o m --order 0", status=1)
    assert "--input-format documents" in run_cli("lm train . -o model", status=1)

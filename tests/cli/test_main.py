"""Behavior that all commands share: errors, pipes, help and lazy imports."""

import subprocess
import sys

import click
import pytest

from fastnlp.cli import fastnlp as root_command
from tests.support.public_api import find_commands


@pytest.mark.parametrize(
    ("command_line", "status", "message"),
    [
        ("lm train missing.txt -o model", 1, "missing.txt: No such file"),
        ("lm train - -o model", 1, "corpus is empty"),
        ("lm train test.txt -o ./test.txt", 1, "also an input"),
        ("lm train test.txt -o nowhere/model", 1, "a directory that exists"),
        ("lm train test.txt -o model --order 0", 1, "--order must be at least 1"),
        ("lm train test.txt -o model --prune x", 2, "not a list of numbers"),
        ("lm train test.txt -o model --temp-dir nowhere", 1, "--temp-dir 'nowhere' is not a dir"),
        ("lm train test.txt", 2, "--output"),
        ("lm train lm -o model", 1, "--errors replace"),
        ("lm score test.txt lm", 1, "neither a fastnlp model nor an ARPA file"),
        ("lm frequency lm", 1, "needs a NgramCounts"),
        ("lm mix lm lm -o m.arpa", 2, "--merge"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run_cli, tmp_path, command_line, status, message):
    original_files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    (error_line,) = run_cli(command_line, status=status).splitlines()
    assert error_line.startswith("fastnlp: error: ")
    assert message in error_line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_files


@pytest.mark.parametrize(
    "arguments", [["export", "lm", "-o", "-"], ["lm", "score", "lm", *["train.txt.gz"] * 50]]
)
@pytest.mark.usefixtures("run_cli")
def test_a_closed_output_pipe_ends_the_command_silently(tmp_path, arguments):
    with subprocess.Popen(
        [sys.executable, "-m", "fastnlp", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=tmp_path,
    ) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_every_command_has_an_example_that_uses_only_its_options():
    for name, command in find_commands(root_command).items():
        if isinstance(command, click.Group):
            continue
        examples = [line for line in command.help.splitlines() if line.strip().startswith(name)]
        flags = {
            flag for option in command.params for flag in (*option.opts, *option.secondary_opts)
        }
        used_flags = {word for line in examples for word in line.split() if word.startswith("--")}
        assert examples, name
        assert used_flags <= flags, name


def test_the_output_cannot_replace_the_tokenizer_file(run_cli):
    run_cli("tokenizer train test.txt --vocab-size 300 -o subwords")
    error = run_cli("lm train test.txt --tokenizer subwords -o subwords", status=1)
    assert "also an input" in error


def test_a_model_of_the_wrong_class_is_rejected(run_cli):
    assert "holds a NgramLM" in run_cli("vectors similar lm the", status=1)


def test_defining_the_commands_imports_no_model_family():
    code = "import sys, fastnlp.cli as cli; dict(cli.fastnlp.commands); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [
        name for name in modules if name.startswith(("fastnlp.", "numpy")) and ".cli" not in name
    ] == []

"""The command line. It calls only the public API."""

import gc
import importlib
import os
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from .diagnostics import format_diagnostic

_FAMILY_COMMANDS = ("lm", "tokenizer", "vectors", "brown", "align", "tag", "classify", "topics")
#: Maps each top-level command to the module that defines it.
_COMMAND_MODULES = {name: name for name in (*_FAMILY_COMMANDS, "translate", "bert", "filter")} | {
    "select": "filter",
    "info": "models",
    "export": "models",
    "report": "models",
}
#: The shell's convention for a process that SIGINT ended: 128 plus the signal's number.
_INTERRUPTED_STATUS = 130


class _LazyCommands(Mapping[str, Any]):
    """The top-level commands. A command's module is imported when the command is looked up."""

    def __getitem__(self, name: str) -> Any:
        return getattr(importlib.import_module(f".{_COMMAND_MODULES[name]}", __name__), name)

    def __iter__(self) -> Iterator[str]:
        return iter(_COMMAND_MODULES)

    def __len__(self) -> int:
        return len(_COMMAND_MODULES)


@click.group(
    commands=_LazyCommands(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="fastnlp-rs", prog_name="fastnlp")
def fastnlp() -> None:
    """The statistical NLP toolbox.

    Results go to standard output; progress bars and notices go to standard error. A file named
    "-" is standard input or standard output.

    \b
      fastnlp lm train corpus.txt.gz -o model
      fastnlp lm score model other.txt
    """


def _find_command(arguments: Sequence[str]) -> click.Command:
    """Returns the command that `arguments` invoke. No group has an option that takes a value."""
    command: click.Command = fastnlp
    for argument in arguments:
        if isinstance(command, click.Group):
            command = command.commands.get(argument, command)
    return command


def _print_diagnostic(diagnostic: BaseException | str, prefix: str = "") -> None:
    """Prints an error or a notice as one line on standard error."""
    text = format_diagnostic(diagnostic, lambda: _find_command(sys.argv[1:]))
    click.echo(f"fastnlp: {prefix}{text}", err=True)


def _show_warning(message: Warning | str, *_location: object, **_options: object) -> None:
    """Replaces `warnings.showwarning`, and omits the source location."""
    _print_diagnostic(message)


def main() -> None:
    """Runs the command in `sys.argv`, and exits with its status."""
    warnings.showwarning = _show_warning
    # By default NumPy's idle BLAS threads spin for a long time, and compete with the core's.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")
    try:
        status = fastnlp.main(standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.ClickException as error:
        _print_diagnostic(error.format_message(), "error: ")
        status = error.exit_code
    except click.Abort:
        status = _INTERRUPTED_STATUS
    except (OSError, ValueError, ImportError) as error:
        _print_diagnostic(error, "error: ")
        status = 1
    # Without this, the garbage collector traverses every imported object as Python exits.
    gc.freeze()
    sys.exit(status)

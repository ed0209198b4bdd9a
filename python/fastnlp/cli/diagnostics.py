"""Formats errors and notices for the command line.

A `fastnlp.Message` holds the parameters that it names as data. Each is shown as the matching
option of the running command. The literal text, which may quote the user's input, is not changed.
"""

from __future__ import annotations

import shlex
from collections.abc import Callable

import click

import fastnlp

#: The flags of parameters that have another name on the command line.
_RENAMED_FLAGS = {"format": "--input-format", "executor": "--scheduler"}


def _find_options(command: click.Command, name: str) -> list[click.Option]:
    """Returns the options of `command` that can set the parameter `name`, best match first."""
    options = [option for option in command.params if isinstance(option, click.Option)]
    return [
        *(option for option in options if _RENAMED_FLAGS.get(name) in option.opts),
        *(option for option in options if option.name == name),
        *(option for option in options if f"--{name.replace('_', '-')}" in option.opts),
    ]


def _format_option(option: click.Option, value: object) -> str | None:
    """Returns the arguments that set `option` to `value`, or None if there are none."""
    flag = max(option.opts, key=len)
    if value is None:
        return flag
    if option.is_flag:
        return flag if value else max(option.secondary_opts, key=len, default=None)
    if isinstance(option.type, click.Choice) and str(value) not in map(str, option.type.choices):
        return None
    return f"{flag} {shlex.quote(str(value))}"


def format_parameter(parameter: fastnlp.Parameter, command: click.Command) -> str:
    """Returns `parameter` as an option of `command`, or its own text if no option sets it."""
    for option in _find_options(command, parameter.name):
        if text := _format_option(option, parameter.value):
            return text
    return str(parameter)


def format_diagnostic(
    diagnostic: BaseException | str, get_command: Callable[[], click.Command]
) -> str:
    """Formats an exception, a warning or a message as one line.

    Args:
        diagnostic: What to format.
        get_command: Returns the running command. It is called only if a parameter is named.

    Returns:
        The text, with each parameter shown as an option of the command.
    """
    prefix = ""
    message: object = diagnostic
    if isinstance(diagnostic, OSError) and diagnostic.strerror:
        prefix = f"{diagnostic.filename}: " if diagnostic.filename else ""
        message = diagnostic.strerror
    elif isinstance(diagnostic, BaseException):
        match diagnostic.args:
            case [fastnlp.Message() as argument]:
                message = argument
    if isinstance(message, fastnlp.Message):
        message = message.render(lambda parameter: format_parameter(parameter, get_command()))
    return " ".join(f"{prefix}{message}".splitlines())

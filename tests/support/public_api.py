"""Enumerates the public classes, functions and commands."""

import importlib
import inspect

import click

import fastnlp

#: The packages whose `__all__` is public, beside the root.
PACKAGES = ["pipeline", "neural"]
COMPAT_MODULES = ["kenlm", "fasttext", "sklearn"]
#: The packages whose `__all__` also has names for other families. Only their classes are public.
FAMILY_PACKAGES = [
    "lm",
    "subword",
    "vectors",
    "brown",
    "align",
    "tag",
    "classify",
    "topics",
    "translate",
]


def _is_defined_here(value):
    return getattr(value, "__module__", "").startswith("fastnlp.")


def find_public_objects():
    """Returns the public classes and functions by their qualified names."""
    values = [getattr(fastnlp, name) for name in fastnlp.__all__]
    for package_name in PACKAGES + FAMILY_PACKAGES:
        package = importlib.import_module(f"fastnlp.{package_name}")
        exported = [getattr(package, name) for name in package.__all__]
        values += exported if package_name in PACKAGES else filter(inspect.isclass, exported)
    for module_name in COMPAT_MODULES:
        try:
            module = importlib.import_module(f"fastnlp.compat.{module_name}")
        except ImportError:
            continue
        values += [
            value
            for name, value in vars(module).items()
            if not name.startswith("_") and getattr(value, "__module__", "") == module.__name__
        ]
    return {
        f"{value.__module__}.{value.__qualname__}": value
        for value in values
        if _is_defined_here(value) and (inspect.isclass(value) or inspect.isfunction(value))
    }


def find_public_functions():
    """Returns the public functions and methods, inherited ones too, by their qualified names."""
    functions = {}
    for value in find_public_objects().values():
        names = dir(value) if inspect.isclass(value) else []
        members = [inspect.getattr_static(value, name) for name in names if name[0] != "_"]
        for member in [value, *members]:
            function = getattr(member, "__func__", member)
            if inspect.isfunction(function) and _is_defined_here(function):
                functions[f"{function.__module__}.{function.__qualname__}"] = function
    return functions


def find_commands(command, name="fastnlp"):
    """Returns `command` and the commands below it, by their full names."""
    commands = {name: command}
    if isinstance(command, click.Group):
        for child_name, child in command.commands.items():
            commands |= find_commands(child, f"{name} {child_name}")
    return commands

"""Every public parameter, result, exception and command-line option is documented."""

import ast
import inspect
import re
import textwrap

import click
import pytest

import fastnlp
from fastnlp.cli import fastnlp as root_command
from tests.support.imports import ROOT
from tests.support.public_api import find_commands, find_public_functions, find_public_objects

FUNCTIONS = find_public_functions()
CLASSES = {name: value for name, value in find_public_objects().items() if inspect.isclass(value)}
COMMANDS = find_commands(root_command)


def get_documented_names(docstring, *titles):
    """Returns the names that the sections with these titles list."""
    sections = re.findall(rf"^(?:{'|'.join(titles)}):\n((?:    .*\n?|\n)*)", docstring, re.M)
    return set(re.findall(r"^    \*{0,2}([\w.]+)(?: \(.*?\))?:", "".join(sections), re.M))


def get_parameter_names(function):
    return set(inspect.signature(function).parameters) - {"self", "cls"}


def get_raised_names(function):
    """Returns the classes that the function's own `raise` statements name."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    return {
        ast.unparse(node.exc.func).rpartition(".")[2]
        for node in ast.walk(tree)
        if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call)
    }


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_documents_parameters_result_and_exceptions(name):
    function = FUNCTIONS[name]
    docstring = inspect.getdoc(function)
    assert docstring
    assert get_documented_names(docstring, "Args") == get_parameter_names(function)
    if inspect.signature(function).return_annotation not in (None, "None"):
        assert re.search(r"^(Returns|Yields):$", docstring, re.M)
    documented = {name.rpartition(".")[2] for name in get_documented_names(docstring, "Raises")}
    assert {name for name in get_raised_names(function) if name[0].isupper()} <= documented


@pytest.mark.parametrize("name", CLASSES)
def test_class_documents_its_constructor_and_fields(name):
    cls = CLASSES[name]
    assert cls.__doc__
    expected = set(getattr(cls, "_fields", ()))
    constructor = vars(cls).get("__init__")
    # Users get most models from `train` or `load`, so those constructors are not public.
    is_loaded = issubclass(cls, fastnlp.Model) and (
        hasattr(cls, "train") or not hasattr(cls, "_kind")
    )
    if inspect.isfunction(constructor) and not is_loaded:
        expected |= get_parameter_names(constructor)
    docstring = "\n".join(filter(None, map(inspect.getdoc, [cls, constructor])))
    assert expected <= get_documented_names(docstring, "Args", "Attributes")


@pytest.mark.parametrize(
    "name", [name for name in fastnlp.__all__ if hasattr(getattr(fastnlp, name), "train")]
)
def test_trainable_class_has_an_example(name):
    cls = getattr(fastnlp, name)
    assert ">>> " in cls.__doc__ + cls.train.__doc__


@pytest.mark.parametrize("name", COMMANDS)
def test_command_and_its_options_have_help(name):
    command = COMMANDS[name]
    assert command.help
    options = [option for option in command.params if isinstance(option, click.Option)]
    # A help text that only states the default does not say what the option does.
    assert [option.name for option in options if (option.help or "[").startswith("[")] == []


def test_the_api_reference_lists_every_top_level_name():
    page = (ROOT / "docs" / "reference" / "api.md").read_text(encoding="utf-8")
    assert set(fastnlp.__all__) <= set(re.findall(r"^::: fastnlp\.(\w+)$", page, re.M))

"""Error and notice messages in which the names of parameters are data."""

from collections.abc import Callable, Iterable
from string.templatelib import Template, convert
from typing import NamedTuple, Self


class Parameter(NamedTuple):
    """A reference to a parameter within a `Message`.

    Attributes:
        name: The name of the parameter in the Python API.
        value: The value that the message recommends or rejects, or None.
        quoted: Whether the Python text puts backticks around a name that has no value.
    """

    name: str
    value: object = None
    quoted: bool = True

    def __str__(self) -> str:
        """Returns the text that a Python user sees: `name`, or name="value"."""
        if self.value is None:
            return f"`{self.name}`" if self.quoted else self.name
        if isinstance(self.value, str):
            return f'{self.name}="{self.value}"'
        return f"{self.name}={self.value!r}"


class Message(str):
    """The text of an error or a notice, with the parameters that it names.

    An exception that names a parameter has a `Message` as its first argument, or as its
    `strerror` if it is an `OSError` with a number. An application can use it to show its own
    option names, as the command line does.

    Args:
        parts: A template string, or a sequence of strings and `Parameter`s. A template's
            interpolations can be parameters, other messages and exceptions; any other value is
            formatted as in an f-string.

    Attributes:
        segments: The literal text and the parameters, in order.

    Examples:
        >>> message = Message(t"{'label=x'!r} is too large; raise {Parameter('memory')}")
        >>> print(message)
        'label=x' is too large; raise `memory`
        >>> print(message.render(lambda parameter: f"--{parameter.name}"))
        'label=x' is too large; raise --memory
    """

    segments: tuple[str | Parameter, ...]

    def __new__(cls, parts: Template | Iterable[str | Parameter]) -> Self:
        """Joins `parts` into the text that a Python user sees."""
        segments: list[str | Parameter] = []
        for part in parts:
            if isinstance(part, str | Parameter):
                value: object = part
            elif part.conversion or part.format_spec:
                value = format(convert(part.value, part.conversion), part.format_spec)
            else:
                value = part.value
            if isinstance(value, BaseException) and len(value.args) == 1:
                value = value.args[0] if isinstance(value.args[0], Message) else value
            if isinstance(value, Message):
                segments += value.segments
            else:
                segments.append(value if isinstance(value, Parameter) else str(value))
        message = super().__new__(cls, "".join(map(str, segments)))
        message.segments = tuple(segments)
        return message

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """Pickles the segments, so that a message from a worker process keeps its parameters."""
        return type(self), (self.segments,)

    @property
    def parameters(self) -> list[Parameter]:
        """The parameters that the message names, in order."""
        return [segment for segment in self.segments if isinstance(segment, Parameter)]

    def render(self, format_parameter: Callable[[Parameter], str]) -> str:
        """Formats the message with other names for its parameters.

        Args:
            format_parameter: Returns the text for one parameter.

        Returns:
            The text, in which everything but the parameters is unchanged.
        """
        return "".join(
            format_parameter(segment) if isinstance(segment, Parameter) else segment
            for segment in self.segments
        )

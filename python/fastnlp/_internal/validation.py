"""Validation of options. Each error names the parameter, the constraint and the value."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, get_args

from ..messages import Message, Parameter
from .typing import ByteSize

if TYPE_CHECKING:
    from typing import TypeAliasType

    from .._core._common import LbfgsOptions

_UNIT_EXPONENTS = {"": 0, "k": 10, "m": 20, "g": 30, "t": 40}
_MAX_INT64 = 2**63 - 1


def _describe_violation(name: str, constraint: str, value: str) -> Message:
    """`name` is a parameter's name, or a phrase such as "each weight"."""
    subject = Parameter(name, quoted=False) if name.isidentifier() else name
    return Message(t"{subject} must be {constraint}, not {value}")


def validate_int(name: str, value: object, min_value: int, max_value: int = _MAX_INT64) -> int:
    """Returns `value` as an `int`, if it is an integer from `min_value` to `max_value`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(_describe_violation(name, "an integer", repr(value)))
    if int(value) < min_value or int(value) > max_value:
        bound = f"at least {min_value}" if int(value) < min_value else f"at most {max_value}"
        raise ValueError(_describe_violation(name, bound, str(value)))
    return int(value)


def validate_float(
    name: str, value: object, *, allow_zero: bool = False, max_value: float = math.inf
) -> float:
    """Returns `value` as a `float`, if it is finite, positive and at most `max_value`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(_describe_violation(name, "a number", repr(value)))
    number = float(value)
    meets_lower_bound = number >= 0 if allow_zero else number > 0
    if not (math.isfinite(number) and meets_lower_bound and number <= max_value):
        bounds = "at least 0" if allow_zero else "above 0"
        bounds += f" and at most {max_value:g}" if max_value < math.inf else ""
        raise ValueError(_describe_violation(name, bounds, str(value)))
    return number


def validate_signed_float(name: str, value: object, max_magnitude: float) -> float:
    """Returns `value` as a `float`, if its absolute value is at most `max_magnitude`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(_describe_violation(name, "a number", repr(value)))
    number = float(value)
    if not (math.isfinite(number) and abs(number) <= max_magnitude):
        bounds = f"from {-max_magnitude:g} to {max_magnitude:g}"
        raise ValueError(_describe_violation(name, bounds, str(value)))
    return number


def get_choices(literal_alias: TypeAliasType) -> tuple[str, ...]:
    """Returns the values of a `type Name = Literal[...]` alias."""
    return get_args(literal_alias.__value__)


def validate_choice[Choice: str](name: str, value: Choice, choices: Collection[str]) -> Choice:
    """Returns `value`, if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        constraint = f"one of {', '.join(map(repr, choices))}"
        raise ValueError(_describe_violation(name, constraint, repr(value)))
    return value


def validate_option_names(names: Iterable[str], typed_dict: type) -> None:
    """Raises `TypeError` unless each of `names` is a key of `typed_dict`."""
    for name in names:
        if name not in typed_dict.__annotations__:
            raise TypeError(f"there is no option {name!r}")


def parse_byte_size(name: str, value: ByteSize) -> int:
    """Converts a number or a size such as "500MB" or "4G" to bytes. Units are powers of 1024."""
    if isinstance(value, str):
        match = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmgt])i?)?b?", value.strip().lower())
        if not match:
            constraint = 'a size such as "500MB" or "4GB"'
            raise ValueError(_describe_violation(name, constraint, repr(value)))
        value = int(float(match[1]) * 2 ** _UNIT_EXPONENTS[match[2] or ""])
    if validate_int(name, value, 0) < 2**20:
        actual = f'{value} bytes; write it like "4GB"'
        raise ValueError(_describe_violation(name, "at least 1MB", actual))
    return int(value)


def validate_lbfgs_options(l1: float, l2: float, iterations: int, tolerance: float) -> LbfgsOptions:
    """Returns the options of the L-BFGS optimizer."""
    return {
        "l1": validate_float("l1", l1, allow_zero=True, max_value=1e9),
        "l2": validate_float("l2", l2, allow_zero=True, max_value=1e9),
        "iterations": validate_int("iterations", iterations, 1, 1_000_000),
        "tolerance": validate_float("tolerance", tolerance, allow_zero=True, max_value=1),
    }

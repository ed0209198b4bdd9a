"""Classification by keywords and regular expressions."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from .. import _core
from .._internal.typing import StrPath
from .._internal.validation import validate_choice
from ..corpus import Corpus
from .base import Classifier

if TYPE_CHECKING:
    from .._core._classify import Rule

#: A keyword, a pattern, or several of them.
type RuleGroup = str | re.Pattern[str] | Iterable[str | re.Pattern[str]]

#: In a file of rules, the line with this rule sets the default label.
_DEFAULT_MARKER = "*"
_INLINE_FLAGS = {
    re.IGNORECASE: "i",
    re.MULTILINE: "m",
    re.DOTALL: "s",
    re.VERBOSE: "x",
    re.ASCII: "-u",
}


class RuleClassifier(Classifier, kind="rule-classifier"):
    r"""Predicts the label of the first rule that matches anywhere in a text.

    A rule is a keyword or a pattern. A keyword may have several words, and matches only complete
    words. A pattern is written as `/.../` or comes from `re.compile`, and has the syntax of Rust's
    `regex` crate.

    Args:
        rules: A mapping from labels to a rule or a list of rules, or such pairs. Or the path of a
            file whose lines have a label, a tab and a rule.
        default: The label if no rule matches. None means the label of `*` in the file, or else
            "other".
        lowercase: Whether matching ignores case.

    Attributes:
        rules: (label, rule) pairs in order of priority.
        default: The label if no rule matches.

    Raises:
        ValueError: There are no rules, or a rule is invalid.

    Examples:
        >>> import fastnlp
        >>> router = fastnlp.RuleClassifier({"billing": ["refund"], "bug": r"/error \d+/"})
        >>> router.predict(["Got Error 42", "I want a refund", "Hello"])
        ['bug', 'billing', 'other']
    """

    def __init__(
        self,
        rules: StrPath | Mapping[str, RuleGroup] | Iterable[tuple[str, RuleGroup]],
        default: str | None = None,
        *,
        lowercase: bool = True,
    ) -> None:
        if isinstance(rules, str | os.PathLike):
            file_rules = list(_read_rules(rules))
            file_defaults = (label for label, rule in file_rules if rule == _DEFAULT_MARKER)
            default = next(file_defaults, None) if default is None else default
            rules = [(label, rule) for label, rule in file_rules if rule != _DEFAULT_MARKER]
        self.rules = [
            (str(label), _format_rule(rule))
            for label, group in (rules.items() if isinstance(rules, Mapping) else rules)
            for rule in _expand_group(group)
        ]
        if not self.rules:
            raise ValueError("there are no rules")
        self.default = "other" if default is None else str(default)
        self._lowercase = bool(lowercase)
        labels = list(dict.fromkeys([*dict(self.rules), self.default]))
        label_indices = {label: index for index, label in enumerate(labels)}
        native_rules = [_parse_rule(label_indices[label], rule) for label, rule in self.rules]
        default_index = label_indices[self.default]
        super().__init__(
            _core.Classifier.from_rules(labels, default_index, self._lowercase, native_rules)
        )

    def export(self, path: StrPath, format: str = "rules") -> None:
        """Writes the rules as a file that the constructor reads.

        Args:
            path: The file to write.
            format: "rules".

        Raises:
            ValueError: The file format cannot represent a label or a rule.
        """
        validate_choice("format", format, ("rules",))
        if any(rule == _DEFAULT_MARKER for _, rule in self.rules):
            raise ValueError("in a file, the keyword * would mark the default; write it as /\\*/")
        lines = [
            f"{label}\t{rule}\n" for label, rule in [*self.rules, (self.default, _DEFAULT_MARKER)]
        ]
        for line in lines:
            if line.count("\t") + line.count("\n") > 2 or line.startswith("#"):
                raise ValueError(
                    f"a file of rules cannot hold tabs, line feeds or a leading #, as in {line!r}"
                )
        _core.write_atomically(path, "".join(lines).encode())

    def __repr__(self) -> str:
        return "<RuleClassifier of {labels} labels and {rules:,} rules>".format(**self._get_sizes())

    def _get_sizes(self) -> dict[str, Any]:
        return {"labels": len(self.labels), "rules": len(self.rules)}

    def _to_archive(self) -> _core.ModelArchive:
        options = {"rules": self.rules, "default": self.default, "lowercase": self._lowercase}
        return _core.ModelArchive(self._kind, options, [])

    @classmethod
    def _from_archive(cls, archive: _core.ModelArchive) -> Self:
        try:
            return cls(**archive.get_options())
        except (TypeError, ValueError) as error:
            raise _core.FormatError(f"the rules are damaged: {error}") from None


def _expand_group(group: RuleGroup) -> Iterable[str | re.Pattern[str]]:
    """Returns the rules of `group`. A set is sorted, so that the model is deterministic."""
    if isinstance(group, str | re.Pattern):
        return [group]
    return sorted(group, key=str) if isinstance(group, set) else group


def _format_rule(rule: object) -> str:
    """Returns a keyword unchanged, and a compiled pattern as `/.../` with inline flags."""
    if isinstance(rule, re.Pattern):
        flags = "".join(letter for flag, letter in _INLINE_FLAGS.items() if rule.flags & flag)
        return f"/(?{flags}){rule.pattern}/" if flags else f"/{rule.pattern}/"
    if not isinstance(rule, str) or not rule.strip():
        raise ValueError(f"a rule is a keyword or a pattern, not {rule!r}")
    return rule


def _parse_rule(label_index: int, rule: str) -> Rule:
    is_pattern = len(rule) > 2 and rule[0] == rule[-1] == "/"
    return {
        "label": label_index,
        "text": rule[1:-1] if is_pattern else rule,
        "is_pattern": is_pattern,
    }


def _read_rules(path: StrPath) -> Iterator[tuple[str, str]]:
    """Yields (label, rule) pairs, and skips blank lines and comments."""
    for line_number, line in enumerate(map(str, Corpus(path, format="lines")), 1):
        label, _, rule = (part.strip() for part in line.partition("\t"))
        if not line.strip() or label.startswith("#"):
            continue
        if not label or not rule:
            raise _core.FormatError(
                f"{path}, line {line_number}: {line[:60]!r} is not a label, a tab and a rule"
            )
        yield label, rule

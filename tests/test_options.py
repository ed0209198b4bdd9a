"""The extension module checks the fields of the option dicts that Python passes to it."""

import pytest

from fastnlp import _core
from fastnlp._internal.job import Job
from fastnlp._internal.specs import FileSpec

VALID_OPTIONS = {"format": "lines", "field": "text", "encoding": None, "errors": "strict"}


def read_records(path, options):
    return next(_core.Reader([FileSpec(path, options)], Job())).records()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (VALID_OPTIONS | {"encodng": "gbk"}, "unknown option `encodng`"),
        (VALID_OPTIONS | {"errors": "ignore"}, "unknown variant `ignore`"),
        ({"format": "lines", "field": "text"}, "missing field `errors`"),
    ],
)
def test_an_unknown_invalid_or_missing_field_is_a_type_error(write_file, options, message):
    path = write_file("a record")
    assert read_records(path, VALID_OPTIONS) == ["a record"]
    with pytest.raises(TypeError, match=r"FileSpec\.options") as caught:
        read_records(path, options)
    assert message in str(caught.value.__cause__)

"""Renders a page as one HTML file.

The file embeds `frame.css`, `frame.js`, the page's own script, and its data as JSON. The scripts
insert that data only as text nodes. The Content Security Policy allows only the embedded script and
style, and no network request.
"""

import base64
import hashlib
import html
import json
from importlib import resources
from typing import Literal, NamedTuple

from .. import _core
from .._internal.typing import StrPath


class Page(NamedTuple):
    """The content of a report.

    Attributes:
        script: The name, without `.js`, of the script in this package that displays `data`.
        title: The heading of the page.
        summary: Short phrases, such as "1,000 words", for the line below the heading.
        data: A JSON-serializable value. The comment at the top of the script describes its fields.
    """

    script: Literal["brown", "classifier", "filter", "topics"]
    title: str
    summary: list[str]
    data: object


def save_page(page: Page, path: StrPath) -> None:
    """Atomically writes a page as an HTML file.

    Args:
        page: The content.
        path: The file to write.
    """
    script = _read_resource("frame.js") + _read_resource(f"{page.script}.js")
    style = _read_resource("frame.css")
    data = json.dumps(page.data, ensure_ascii=False, separators=(",", ":"))
    document = _read_resource("frame.html").format(
        policy=(
            f"default-src 'none'; script-src {_format_hash_source(script)}; "
            f"style-src {_format_hash_source(style)}"
        ),
        title=html.escape(page.title),
        summary=html.escape(" · ".join(page.summary)),
        style=style,
        # Escaping "<" keeps a string in the data from closing the script element.
        data=data.replace("<", "\\u003c"),
        script=script,
    )
    _core.write_atomically(path, document.encode())


def _read_resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _format_hash_source(text: str) -> str:
    """Returns the Content Security Policy source that allows an inline element with this text."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

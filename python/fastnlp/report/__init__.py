"""Self-contained HTML reports.

`pages` computes the data of each model family's page, and `render` embeds it in one file with the
shared frame and the family's script.
"""

from .pages import write_report
from .render import Page, save_page

__all__ = ["Page", "save_page", "write_report"]

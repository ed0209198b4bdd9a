"""The fixed test corpus: five short manuals that were written for these tests."""

from pathlib import Path

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
#: The raw text on each topic, with one paragraph per line.
TOPICS = {
    path.stem: path.read_text(encoding="utf-8")
    for path in sorted((DATA_DIRECTORY / "corpus").glob("*.txt"))
}

"""Finding a section's table in the results pages, and replacing it.

A section's table lies between the markers `<!-- NAME -->` and `<!-- /NAME -->`.
"""

import re
from pathlib import Path

RESULTS_FOLDER = Path(__file__).resolve().parent.parent / "docs" / "results"


class MarkerError(Exception):
    """The results pages do not have exactly one place for a section's table."""


def find_page(section: str, folder: Path = RESULTS_FOLDER) -> Path:
    """Return the page that holds the section's table, or raise `MarkerError` unless there is exactly one such table."""
    start, end = _markers(section)
    texts = {page: page.read_text(encoding="utf-8") for page in sorted(folder.glob("*.md"))}
    pages = [page for page, text in texts.items() if start in text or end in text]
    if not pages:
        raise MarkerError(f"No page in {folder} has the markers {start} and {end}. Add them where the table belongs.")
    text = texts[pages[0]]
    is_one_pair = text.count(start) == 1 and text.count(end) == 1 and text.index(start) < text.index(end)
    if len(pages) > 1 or not is_one_pair:
        names = ", ".join(page.name for page in pages)
        raise MarkerError(f"The results pages must have {start} once, followed by {end} once. Check {names}.")
    return pages[0]


def replace_table(page: Path, section: str, table: str) -> None:
    """Put `table` between the section's markers, and leave the rest of the page as it is."""
    start, end = _markers(section)
    old_table = re.compile(f"{re.escape(start)}.*?{re.escape(end)}", re.DOTALL)
    # A function as the replacement stops `re` from reading the table's backslashes as escapes.
    text = old_table.sub(lambda _: f"{start}\n{table}\n{end}", page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")


def _markers(section: str) -> tuple[str, str]:
    return f"<!-- {section} -->", f"<!-- /{section} -->"

"""Measure the tables in docs/results/, and rewrite each one in the page that holds it."""

import argparse

from benchmarks.pages import MarkerError, find_page, replace_table
from benchmarks.sections import SECTIONS
from shredder_core.language_models import corpora
from shredder_core.scenarios import registry


def main() -> None:
    """Measure the sections that the command line names."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"Any of: {', '.join(SECTIONS)}. By default, all of them."
    )
    names = parser.parse_args().sections or list(SECTIONS)
    if unknown := [name for name in names if name not in SECTIONS]:
        parser.error(f"unknown section {unknown[0]}. Choose from: {', '.join(SECTIONS)}")
    # Measuring can take hours, so check first that every table has somewhere to go.
    try:
        pages = {name: find_page(name) for name in names}
    except MarkerError as error:
        parser.error(str(error))

    for name, page in pages.items():
        section = SECTIONS[name]
        added = {*registry.added_names(), *corpora.table_names().values()}
        if missing := [data for data in (*section.scenarios, *section.tables) if data not in added]:
            print(
                f"Leaving {name} as it is, because it needs this data: {', '.join(missing)}. "
                "docs/results/other-data.md says how to add it.\n"
            )
            continue
        table = section.measure()
        print(f"{name}\n\n{table}\n", flush=True)
        replace_table(page, name, table)


if __name__ == "__main__":
    main()

"""`python -m shredder_core.make_assets` rebuilds the embedded scenarios in `assets/`.

Data and weights that are already there are kept, so delete a file of `assets/weights/` to train it again.
"""

import argparse
from pathlib import Path

from shredder_core.errors import ShredderError, unknown_name
from shredder_core.scenarios.embedded import EMBEDDED_SCENARIOS


def main() -> None:
    """Train any embedded network that has no weights, and write the manifests."""
    parser = argparse.ArgumentParser(prog="python -m shredder_core.make_assets", description=main.__doc__)
    parser.add_argument("scenario", nargs="?", help="Rebuild this scenario alone.")
    parser.add_argument("--source", type=Path, help="First make the scenario's data from this copy of its source.")
    arguments = parser.parse_args()
    if arguments.source and not arguments.scenario:
        parser.error("Name the scenario whose data --source holds.")
    try:
        _rebuild(arguments.scenario, arguments.source)
    except ShredderError as error:
        parser.error(str(error))


def _rebuild(only: str | None, source: Path | None) -> None:
    if only and only not in EMBEDDED_SCENARIOS:
        raise unknown_name("embedded scenario", only, EMBEDDED_SCENARIOS)
    for name in [only] if only else EMBEDDED_SCENARIOS:
        embedded = EMBEDDED_SCENARIOS[name]
        if source:
            embedded.write_data(source)
        scenario = embedded.write_assets()
        print(f"{name}: {scenario.task_info.summary(f'{scenario.clean_accuracy:.2%}')}")


if __name__ == "__main__":
    main()

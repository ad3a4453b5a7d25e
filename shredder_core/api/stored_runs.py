"""Reading runs from the store."""

from shredder_core.api.report import Report
from shredder_core.runs.store import Store
from shredder_core.spec.report import Report as StoredReport


def list_runs() -> list[Report]:
    """List every run in the store, whether it came from Python, the command line or the dashboard.

    Returns:
        The runs' reports, the newest first. Unfinished and failed runs are among them: see each one's `status`.

    Raises:
        ShredderError: If the store cannot be opened.

    Example:
        finished = [report for report in shredder_core.list_runs() if report.status == "finished"]
    """
    with Store() as store:
        return [Report.from_stored(report) for report in store.reports()]


def get_run(run: str) -> Report:
    """Read one run from the store.

    Args:
        run: The run's id, or enough of its start to tell it from the others.

    Returns:
        The run's report as it is at this moment.

    Raises:
        ShredderError: If no run matches, or several do.

    Example:
        print(shredder_core.get_run("555c").verdict)
    """
    with Store() as store:
        return Report.from_stored(store.report(run))


def run_id_of(run: StoredReport | str) -> str:
    """Return the id of a run that was given either as its report or as its id."""
    return run if isinstance(run, str) else run.id

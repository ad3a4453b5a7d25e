"""`python -m shredder_core.make_gallery [SCENARIO]...` records the runs that pages show before a visitor makes any.

They are made by the real pipeline, in a store of their own, so a recording that is stopped resumes where it was. That
store answers any request that it has seen, so delete it if the pipeline has changed since.
"""

import argparse
import os
from pathlib import Path

import numpy as np

from shredder_core.analysis.verdict import conclude
from shredder_core.cli.jobs import check_all_finished, wait_for
from shredder_core.dashboard import gallery_plan, lesson_runs
from shredder_core.errors import ShredderError, unknown_name
from shredder_core.runs import gallery, memorisation_gallery, memorisation_jobs, side_tasks
from shredder_core.runs.gallery_file import SUFFIX, Index, write_gallery_file
from shredder_core.runs.results import result_of
from shredder_core.runs.store import DEFENCE_PREFIXES, Store
from shredder_core.runs.tasks import run_task, timing_task
from shredder_core.scenarios.registry import built_in_scenarios
from shredder_core.spec.report import Report
from shredder_core.spec.request import ENGINE
from shredder_core.spec.scenario import Scenario
from shredder_core.spec.timing import Timing
from shredder_core.system.arrays import Arrays, add_prefix
from shredder_core.system.paths import home

COMMAND = "python -m shredder_core.make_gallery"
_ATTACKER_PREFIXES = ("attacker", "decoder", "clean_attacker", "clean_decoder")
_MASK_PREFIXES = ("map", "masks")
_LARGE_MATRIX_VALUES = 50_000
# Activations are kept only to be drawn, so they are rounded to this many steps between zero and their usual largest.
_COLOUR_STEPS = 24
_LARGEST_PERCENTILE = 99


def record(scenario: Scenario, store: Store, destination: Path) -> None:
    """Make those of a scenario's planned runs that the store lacks, and write the scenario's file."""
    requests = gallery_plan.planned_requests(scenario)
    timing_job, *_ = wait_for(store, [timing_task(scenario), *map(run_task, requests)], device="cpu")
    reports = [store.report(request.id) for request in requests]
    check_all_finished(reports)

    restorable = {request.id for request in lesson_runs.TRACED}
    compared = {request.id for request in gallery_plan.comparison_of(scenario).budget_requests}
    arrays = {timing_job.id: _for_drawing(store, timing_job.id, "activation")}
    traces = {}
    for report in reports:
        conclude(report, scenario)  # A run that an earlier attempt left in the store gets today's wording.
        arrays[report.id] = _for_drawing(store, report.id, "sample")
        for prefix in _MASK_PREFIXES:
            arrays[report.id] |= add_prefix(prefix, store.artefacts(report.id, prefix))
        if report.id in restorable:
            arrays[report.id] |= _for_restoring(store, report)
            traces[report.id] = side_tasks.trace_queries(report.id, report.revision, range(len(scenario.samples)))
        if report.id in compared:
            arrays[report.id] |= _laid_out(store, report)
    index = Index(
        command=f"{COMMAND} {scenario.name}",
        engine=ENGINE,
        fingerprint=scenario.fingerprint,
        timing=Timing.model_validate_json(result_of(timing_job)),
        timing_job=timing_job.id,
        restorable=sorted(traces),
    )
    write_gallery_file(destination, index, reports, arrays, traces)


def record_language_models(store: Store) -> None:
    """Train those of the Memorisation page's default models that the store lacks, and write them."""
    tasks = memorisation_jobs.tasks_for(store, memorisation_gallery.planned_requests())
    results = memorisation_jobs.finished_results(wait_for(store, tasks, device="cpu"))
    memorisation_gallery.write(results, [memorisation_jobs.model_arrays(store, result.id) for result in results])


def _for_drawing(store: Store, job_id: str, prefix: str) -> Arrays:
    """Return a job's arrays under one prefix, with the activations among them rounded so that they compress well."""
    arrays = store.artefacts(job_id, prefix)
    return add_prefix(prefix, {name: _rounded(array) for name, array in arrays.items()})


def _rounded(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    largest = np.nanpercentile(np.abs(array), _LARGEST_PERCENTILE) or 1
    step = largest / _COLOUR_STEPS
    return (np.round(array / step) * step).astype(np.float32)


def _for_restoring(store: Store, report: Report) -> Arrays:
    """Return a run's defence exactly, and its attackers with their largest matrices in half precision."""
    kept: Arrays = {}
    for prefix in DEFENCE_PREFIXES:
        kept |= add_prefix(prefix, store.artefacts_of(report, prefix))
    for prefix in _ATTACKER_PREFIXES:
        for name, array in add_prefix(prefix, store.artefacts_of(report, prefix)).items():
            kept[name] = array.astype(np.float16) if array.size >= _LARGE_MATRIX_VALUES else array
    return kept


def _laid_out(store: Store, report: Report) -> Arrays:
    """Return a run's points for Compare's t-SNE, already in the plane."""
    layout = store.artefacts(report.id, "layout")
    if layout:
        layout["points"] = side_tasks.tsne_layout(layout["points"]).astype(np.float16)
    return add_prefix("layout", layout)


def main() -> None:
    """Record the scenarios that the command line names."""
    parser = argparse.ArgumentParser(prog=COMMAND, description=__doc__)
    parser.add_argument(
        "scenarios",
        nargs="*",
        metavar="SCENARIO",
        help=f"An embedded scenario, or {memorisation_gallery.NAME} for the language models. By default, all of them.",
    )
    parser.add_argument("--store", type=Path, default=home() / "gallery", help="Where the runs are made and kept.")
    arguments = parser.parse_args()
    os.environ["SHREDDER_HOME"] = str(arguments.store)
    embedded = built_in_scenarios()
    choices = [*embedded, memorisation_gallery.NAME]
    try:
        if unknown := [name for name in arguments.scenarios if name not in choices]:
            raise unknown_name("embedded scenario", unknown[0], choices)
        with Store() as store:
            for name in arguments.scenarios or choices:
                if name not in embedded:
                    record_language_models(store)
                    continue
                destination = gallery.folder() / f"{name}{SUFFIX}"
                record(embedded[name], store, destination)
                print(f"{destination.name}: {destination.stat().st_size / 1e6:.2f} MB", flush=True)
    except ShredderError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()

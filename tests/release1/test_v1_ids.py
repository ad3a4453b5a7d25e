"""A request has the id that release 1 gave it. Raising the engine's number ends that on purpose, and this test."""

from v1 import DEFENCES, RUNS, install, recorded

import shredder_core


def test_a_stored_run_answers_an_identical_request(home):
    install(DEFENCES, home)
    defaults = {
        method["name"]: {setting["name"]: setting["default"] for setting in method["settings"]}
        for method in recorded("methods")
    }
    for run in (run for run in RUNS.values() if run.folder == DEFENCES):
        asked = run.report["request"]
        # Only what a user had to say, so that a changed default shows too.
        given = {name: value for name, value in asked["settings"].items() if value != defaults[asked["method"]][name]}
        choices = {name: asked[name] for name in ("cut", "method", "budget", "seed", "precision")}
        report = shredder_core.run(asked["scenario"], settings=given, **choices)
        assert report.id == run.id, run.name
        assert report.created == run.report["created"], f"{run.name} was made again"

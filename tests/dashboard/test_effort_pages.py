"""Effort, statuses and Attack harder on the pages, without a browser."""

import pytest
from app_testing import open_in_frame_fixture, open_page_fixture, url_parameters  # noqa: F401

from shredder_core.dashboard import backend, compare_url, cut_url, explore_url
from shredder_core.dashboard.compare_runs import CompareRuns
from shredder_core.dashboard.explore_runs import ExploreRuns, open_url
from shredder_core.runs.queue import ProgressUpdate, Visitor
from shredder_core.runs.tasks import AUDIT, audit_task, run_task
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.leaks import Curve, Private, Reconstruction, SkippedAttack
from shredder_core.spec.learning_record import Budget
from shredder_core.spec.report import Labels, Report
from shredder_core.spec.request import make_request
from shredder_core.views.status import STYLES

LENET = find_scenario("lenet-mnist")
CURVE = Curve(network="dense", traffic="sent", steps=[100, 200], scores=[0.3, 0.4], max_steps=400)


@pytest.fixture
def jobs(open_in_frame, monkeypatch):
    """The dashboard's queue, in which no worker takes a job, so that the test can play the worker."""
    monkeypatch.setattr("shredder_core.runs.dispatcher.Dispatcher.start_in_background", lambda dispatcher: None)
    return PlayedJobs()


class PlayedJobs:
    def publish(self, task, report):
        """Start a task's job, and give it a report so far."""
        backend.submit_tasks([task])
        queue = backend.store().queue
        owner = queue.find(task.id).owner
        queue.claim(owner, slots=99)
        queue.update(task.id, owner, ProgressUpdate("Training attackers", 0.5, report.model_dump_json()))

    def finish(self, task, report):
        self.publish(task, report.model_copy(update={"status": "finished"}))
        queue = backend.store().queue
        queue.end(task.id, queue.find(task.id).owner, "finished")


def measured(status=None, best=0.4, method="laplace", **options):
    """A report of `lenet-mnist` with made-up figures."""
    report = Report.pending(make_request(LENET, method=method, **options))
    report.labels = Labels(kind="picture", public="size", private="digit", samples=[["low", "0"]] * 10)
    report.private = Private(
        status=status, best=best, retrained=best, best_attacker="retrained", clean=0.99, floor=0.2, curves=[CURVE]
    )
    report.reconstruction = Reconstruction(status=status and "hidden", ssim=0.21, clean_ssim=0.8, floor_ssim=0.2)
    report.verdict = status and f"The attacker gets {best}."
    report.seconds.audit = 100
    return report


def html(app):
    assert not app.exception
    return "".join(element.proto.body for element in app.get("html"))


def text(app):
    """Return the page's Markdown, captions and warnings, without their escapes."""
    assert not app.exception
    return " ".join(element.value for element in (*app.markdown, *app.caption, *app.warning)).replace("\\", "")


@pytest.mark.parametrize("page", ["explore", "compare", "cut"])
def test_the_efforts_are_kept_in_the_url(open_in_frame, jobs, page):
    app = open_in_frame(page, audit_effort="thorough")
    assert app.button_group(key="effort").value == "quick"
    app.button_group(key="effort").set_value("standard").run()
    assert url_parameters(app)["effort"] == "standard"
    assert url_parameters(app)["audit_effort"] == "thorough"
    app.selectbox(key="audit effort").select_index(0).run()
    assert "audit_effort" not in url_parameters(app)


def test_every_request_of_a_page_has_its_efforts():
    parameters = {"effort": "standard", "audit_effort": "thorough", "plain": "1"}
    explore = explore_url.parse(parameters).state
    requests = [
        *explore.requests,
        *explore.curve_requests,
        *compare_url.parse(parameters).state.requests,
        *cut_url.parse(parameters).state.scan_requests(LENET.natural_cuts),
    ]
    assert {(request.effort, request.audit_effort) for request in requests} == {("standard", "thorough")}


@pytest.mark.parametrize("page", ["explore", "compare", "cut", "your_model"])
def test_an_unknown_effort_is_named_and_the_default_is_used(open_in_frame, jobs, page):
    app = open_in_frame(page, effort="huge")
    assert "must be quick, standard or thorough" in text(app)
    assert app.button_group(key="effort").value == "quick"


def test_a_link_to_a_run_sets_the_controls_to_its_efforts(jobs):
    report = measured("reduced", effort="standard", audit_effort="thorough")
    jobs.finish(run_task(report.request), report)
    runs, _ = open_url(backend.store(), {"run": report.id})
    assert runs.detached is None
    assert open_url(backend.store(), runs.parameters()).state.report.id == report.id
    at_default_effort, _ = open_url(backend.store(), {"method": "laplace"})
    assert at_default_effort.report is None
    assert [run.id for run in at_default_effort.at_other_efforts] == [report.id]


def test_early_figures_are_provisional_and_come_with_the_time_left(open_in_frame, jobs):
    report = measured().model_copy(update={"seconds_left": 180})
    jobs.publish(run_task(report.request), report)
    app = open_in_frame("explore", method="laplace")
    assert "about 3 minutes left" in app.get("progress")[0].proto.text
    assert "provisional" in text(app)
    assert "Learning to read the digit" in text(app)
    assert "not judged" in html(app)


def test_a_better_figure_redraws_the_page_but_another_checkpoint_does_not(jobs):
    report = measured()
    state = explore_url.parse({"method": "laplace"}).state

    def milestones():
        jobs.publish(run_task(report.request), report)
        return ExploreRuns.load(backend.store(), state).milestones

    first = milestones()
    report.reconstruction.curves = [CURVE]
    assert milestones() == first
    report.reconstruction.ssim = 0.5
    assert milestones() != first


def test_explore_shows_every_target_its_doubts_and_the_attacks_not_made(open_in_frame, jobs):
    report = measured("exposed")
    report.private.auc = 0.891
    report.other_private = {"<i>age": Private(status="inconclusive", status_reason="Too few rows.", balanced=0.512)}
    report.skipped_attacks = [SkippedAttack(name="Residual attackers", reason="They need more effort.")]
    jobs.finish(run_task(report.request), report)
    app = open_in_frame("explore", run=report.id)
    assert f"border-left-color:{STYLES['exposed'].colour}" in html(app)
    for figure in ("&lt;i&gt;age", "51.2%", "0.891"):
        assert figure in html(app)
    assert "Too few rows." in text(app)
    assert "They need more effort." in text(app)
    assert "provisional" not in text(app)


def test_the_verdict_follows_a_harder_audit_only_once_that_has_ended(open_in_frame, jobs):
    report = measured("reduced")
    jobs.finish(run_task(report.request), report)
    app = open_in_frame("explore", run=report.id)
    assert [button.key for button in app.button if "harder" in (button.key or "")] == [
        "attack harder standard",
        "attack harder thorough",
    ]
    app.button(key="attack harder standard").click().run()
    (job,) = backend.store().queue.jobs(AUDIT)
    assert job.arguments == {"run": report.id, "effort": "standard"}

    task = audit_task(report, "standard")
    jobs.publish(task, measured(best=0.7).model_copy(update={"effort": "standard"}))
    app.run()
    assert "accuracy: 0.70" in text(app)
    assert "The attacker gets 0.4." in html(app)

    jobs.finish(task, measured("exposed", best=0.9).model_copy(update={"effort": "standard"}))
    app.run()
    assert "The attacker gets 0.9." in html(app)
    assert [button.key for button in app.button if "harder" in (button.key or "")] == ["attack harder thorough"]


def test_a_cancelled_audit_leaves_the_run_as_it_was(open_in_frame, jobs):
    report = measured("reduced")
    jobs.finish(run_task(report.request), report)
    app = open_in_frame("explore", run=report.id)
    app.button(key="attack harder thorough").click().run()
    app.button(key=f"cancel {audit_task(report, 'thorough').id}").click().run()
    assert "The attacker gets 0.4." in html(app)
    assert not app.button(key="attack harder thorough").disabled


def test_a_guest_is_not_offered_a_long_thorough_audit(open_in_frame, jobs, monkeypatch):
    report = measured("reduced")
    jobs.finish(run_task(report.request), report)
    monkeypatch.setattr(backend, "visitor", lambda: Visitor("student", guest=True))
    monkeypatch.setattr("shredder_core.runs.guest_limits._MAX_GUEST_SECONDS", 1)
    app = open_in_frame("explore", run=report.id)
    assert app.button(key="attack harder thorough").disabled
    assert not app.button(key="attack harder standard").disabled
    assert "Ask the host" in text(app)

    next(group for group in app.button_group if group.label == "Its effort").set_value("thorough").run()
    next(button for button in app.button if button.label.startswith("Maximise")).click().run()
    assert "thorough likelihood maximisation would take" in app.error[0].value
    assert backend.store().queue.active() == []


def test_runs_follows_a_harder_audit_and_can_stop_it(open_in_frame, jobs):
    report = measured("reduced")
    jobs.finish(run_task(report.request), report)
    task = audit_task(report, "thorough")
    backend.submit_tasks([task])
    app = open_in_frame("runs")
    assert f"Attacking {report.id} harder" in app.get("progress")[0].proto.text
    app.button(key=f"stop {task.id}").click().run()
    assert backend.store().queue.find(task.id).status == "cancelled"


def test_your_model_trains_a_benchmark_at_the_chosen_effort(open_in_frame, jobs):
    app = open_in_frame("your_model")
    app.button_group(key="effort").set_value("thorough").run()
    assert url_parameters(app) == {"effort": "thorough"}
    next(button for button in app.button if button.label.startswith("Download")).click().run()
    (job,) = backend.store().queue.active()
    assert job.arguments["effort"] == "thorough"


def compared(jobs, statuses):
    """Finish Compare's runs at the budget. `statuses` gives each defence's, with whether it kept the budget."""
    parameters = {"methods": ",".join(statuses), "sweeps": "table"}
    reports = {}
    for method, (status, met) in ({"none": ("exposed", True)} | statuses).items():
        report = reports[method] = measured(status, method=method, budget=2)
        report.budget = Budget(points=2, met=met, conclusive=True, trials=[])
        jobs.finish(run_task(report.request), report)
    return compare_url.parse(parameters).state, reports


def test_compares_colour_comes_from_a_defence_that_kept_the_budget(jobs):
    state, _ = compared(jobs, {"laplace": ("exposed", True), "gaussian": ("reduced", True), "disco": ("hidden", False)})
    assert CompareRuns.load(backend.store(), state).best_status == "reduced"


def test_compare_has_no_colour_while_the_audits_are_unequal(jobs):
    state, reports = compared(jobs, {"laplace": ("reduced", True), "gaussian": ("reduced", True)})
    harder = reports["laplace"].model_copy(update={"effort": "thorough"})
    jobs.finish(audit_task(reports["laplace"], "thorough"), harder)
    runs = CompareRuns.load(backend.store(), state)
    assert runs.best_status is None
    assert runs.hardest_effort == "thorough"
    assert [run.method for run in runs.less_attacked] == ["none", "gaussian"]


def test_compare_gives_a_rare_labels_early_figure_as_a_balanced_accuracy(open_in_frame, jobs):
    report = measured(best=0.97, budget=2)
    rare = {"floor": 0.97, "balanced": 0.81, "balanced_clean": 0.9, "balanced_floor": 0.5}
    report.private = report.private.model_copy(update=rare)
    jobs.publish(run_task(report.request), report)
    app = open_in_frame("compare", methods="laplace", sweeps="table")
    assert "balanced accuracy: 0.81 (undefended 0.90, floor 0.50)" in text(app)
    assert "No defence can be named yet" in html(app)

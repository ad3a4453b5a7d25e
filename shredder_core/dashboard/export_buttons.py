"""The buttons that export a finished run.

Streamlit's own download button cannot say why a file could not be made. So these are plain buttons: the page makes the
file, explains any failure, and then has the browser press a download button for it.
"""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

import streamlit as st

from shredder_core.api.exports import onnx_content, render_report, zipped_bundle
from shredder_core.dashboard import backend
from shredder_core.dashboard.widgets import catch_errors, download_button
from shredder_core.errors import ShredderError
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import Scenario
from shredder_core.views.wording import escape_markdown

_SESSION_KEY = "export"
# The script runs whenever it is drawn anew, so the tab remembers which file it has saved.
_PRESS_SAVE = """<style>.stElementContainer:has(.shredder-save) { display: none; }</style>
<span class="shredder-save"></span>
<script>
(function press(triesLeft) {
  if (window.shredderSaved === "TOKEN") return;
  const button = document.querySelector(".st-key-save-TOKEN button");
  if (!button) return triesLeft && setTimeout(press, 100, triesLeft - 1);
  window.shredderSaved = "TOKEN";
  button.click();
})(600);
</script>"""


@dataclass
class _Export:
    """The file that a visitor last asked for."""

    run_id: str
    revision: str
    suffix: str
    make: Callable[[Report], str | bytes]
    content: str | bytes | None = None
    token: str = field(default_factory=lambda: secrets.token_hex(8))


def export_buttons(report: Report, scenario: Scenario | None) -> None:
    """Offer Try it, the HTML report, the bundle and the ONNX file. Without the run's `scenario`, only the report."""

    def button(label: str, suffix: str, make: Callable[[Report], str | bytes], help_text: str) -> None:
        st.button(
            label,
            key=f"export {suffix}",
            icon=":material/download:",
            help=help_text,
            width="stretch",
            on_click=catch_errors(_ask_for),
            args=[report.id, suffix, make],
        )

    if scenario and st.button(
        "Try it", icon=":material/send:", width="stretch", help="Follow one input through this run."
    ):
        st.switch_page("pages/try_it.py", query_params={"run": report.id})
    with st.container(horizontal=True, gap="xsmall"):
        button("Report", "html", _report, "One HTML file for a privacy reviewer. It shows some of the test inputs.")
        # These two hold the network's weights. Those of an added scenario are the host's to hand out.
        if scenario and (scenario.embedded_data or backend.is_host()):
            button("Bundle", "zip", _bundle, "The edge and cloud parts, for `shredder infer` and `shredder serve`.")
            button("ONNX", "onnx", _onnx, "The edge with its noise, for a device without torch. It queries the bundle.")
    _deliver(report)


def _report(report: Report) -> str:
    return render_report(backend.store(), report)


def _bundle(report: Report) -> bytes:
    return backend.side_worker.call(zipped_bundle, report.id)


def _onnx(report: Report) -> bytes:
    return backend.side_worker.call(onnx_content, report.id)


def _ask_for(run_id: str, suffix: str, make: Callable[[Report], str | bytes]) -> None:
    report = backend.store().find(run_id)
    if report is None or report.status != "finished":
        raise ShredderError(f"Run {run_id} has been deleted since this page was drawn. Press Run to make it again.")
    st.session_state[_SESSION_KEY] = _Export(run_id, report.revision, suffix, make)


def _deliver(report: Report) -> None:
    """Make the file that was asked for, and save it. It is forgotten once another run is on show."""
    export = st.session_state.get(_SESSION_KEY)
    if export is None or (export.run_id, export.revision) != (report.id, report.revision):
        st.session_state.pop(_SESSION_KEY, None)
        return
    if export.content is None:
        try:
            with st.spinner("Making the file"):
                export.content = export.make(report)
        except ShredderError as error:
            del st.session_state[_SESSION_KEY]
            st.error(escape_markdown(f"The file could not be made. {error.for_page}"))
            return
    # The button stays, for a browser that will not start a download by itself.
    file_name = f"shredder-{report.id}.{export.suffix}"
    options = {"key": f"save-{export.token}", "type": "tertiary", "width": "stretch"}
    download_button("Save the file again", lambda: export.content, file_name, **options)
    st.html(_PRESS_SAVE.replace("TOKEN", export.token), unsafe_allow_javascript=True)

"""Takes an open tab back to the form for the access code, once the server has stopped accepting its pass."""

import streamlit as st

from shredder_core.dashboard import sharing

# It asks the server only while the page's socket is down.
_WATCH = """<style>.stElementContainer:has(.shredder-gate-watch) { display: none; }</style>
<span class="shredder-gate-watch"></span>
<script>
window.shredderGateWatch ??= setInterval(async () => {
  if (document.querySelector('[data-test-connection-state="CONNECTED"]')) return;
  const answer = await fetch("/_stcore/host-config", { cache: "no-store" }).catch(() => null);
  if (answer?.status === 401) location.reload();
}, 1000);
</script>"""


def return_to_gate_after_restart() -> None:
    """Add the script that does so to the page, if the dashboard is shared."""
    if sharing.current:
        st.html(_WATCH, unsafe_allow_javascript=True)

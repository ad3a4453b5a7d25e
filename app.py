"""The dashboard. Start it with `shredder app`, or with `streamlit run app.py`."""


def main() -> None:
    """Draw the navigation and the page that the URL names."""
    import streamlit as st

    from shredder_core.dashboard import backend, frame
    from shredder_core.dashboard.gate_watch import return_to_gate_after_restart

    pages = [
        st.Page("pages/explore.py", title="Explore", icon=":material/tune:", default=True),
        st.Page("pages/cut.py", title="Cut", icon=":material/content_cut:"),
        st.Page("pages/compare.py", title="Compare", icon=":material/compare_arrows:"),
        st.Page("pages/try_it.py", title="Try it", icon=":material/send:"),
        st.Page("pages/memorisation.py", title="Memorisation", icon=":material/psychology:"),
        st.Page("pages/lesson.py", title="Lesson", icon=":material/school:"),
    ]
    if backend.is_host():
        pages.append(st.Page("pages/your_model.py", title="Your model", icon=":material/upload:"))
    pages.append(st.Page("pages/runs.py", title="Runs", icon=":material/history:"))
    return_to_gate_after_restart()
    frame.show(pages)


# multiprocessing imports this file into each worker under the name __mp_main__, and a worker does not need Streamlit.
if __name__ != "__mp_main__":
    import streamlit
    from starlette.middleware import Middleware

    from shredder_core.dashboard.backend import lifespan
    from shredder_core.dashboard.gate import Gate

    app = streamlit.App(main, lifespan=lifespan, middleware=[Middleware(Gate)])

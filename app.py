"""The dashboard: `streamlit run app.py`, or `shredder app`."""


def main() -> None:
    import streamlit as st

    from shredder_core.dashboard import backend, frame

    own = st.Page("pages/your_model.py", title="Your model", icon=":material/upload:")
    frame.show(
        [
            st.Page("pages/explore.py", title="Explore", icon=":material/tune:", default=True),
            st.Page("pages/cut.py", title="Cut", icon=":material/content_cut:"),
            st.Page("pages/compare.py", title="Compare", icon=":material/compare_arrows:"),
            st.Page("pages/try_it.py", title="Try it", icon=":material/send:"),
            st.Page("pages/lesson.py", title="Lesson", icon=":material/school:"),
            *([own] if backend.is_host() else []),
            st.Page("pages/runs.py", title="Runs", icon=":material/history:"),
        ]
    )


# Each worker process imports this file under that name, and has no use for Streamlit.
if __name__ != "__mp_main__":
    import streamlit
    from starlette.middleware import Middleware

    from shredder_core.dashboard.backend import lifespan
    from shredder_core.dashboard.gate import Gate

    app = streamlit.App(main, lifespan=lifespan, middleware=[Middleware(Gate)])

"""The dashboard: `streamlit run app.py`, or `shredder app`."""


def main() -> None:
    import streamlit as st

    from shredder_core.views import frame

    frame.show(
        [
            st.Page("pages/explore.py", title="Explore", icon=":material/tune:", default=True),
            st.Page("pages/cut.py", title="Cut", icon=":material/content_cut:"),
            st.Page("pages/compare.py", title="Compare", icon=":material/compare_arrows:"),
            st.Page("pages/your_model.py", title="Your model", icon=":material/upload:"),
            st.Page("pages/runs.py", title="Runs", icon=":material/history:"),
        ]
    )


# Each worker process imports this file under that name, and has no use for Streamlit.
if __name__ != "__mp_main__":
    import streamlit

    from shredder_core.views.backend import lifespan

    app = streamlit.App(main, lifespan=lifespan)

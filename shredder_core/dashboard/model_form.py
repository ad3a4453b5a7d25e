"""The fields of Your model's form. They keep what they hold through a wrong file, and a visit to another page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import streamlit as st

from shredder_core.dashboard import backend
from shredder_core.dashboard.uploads import discard_uploads, save_upload
from shredder_core.data.decoding import COMMON_ENCODINGS, describe_encoding
from shredder_core.data.labels import NO_LABEL
from shredder_core.errors import FIELD_LABELS
from shredder_core.runs.tasks import ADD
from shredder_core.scenarios.recipes import Options
from shredder_core.spec.architectures import ARCHITECTURES, HUB_PREFIX
from shredder_core.spec.recipe import RANDOM
from shredder_core.views.wording import escape_markdown, format_bytes

_AUTOMATIC = "automatic"
_DATA_FORMS = (
    "A zip or tar archive of class folders, or of pictures with a table of labels; an .npz; or a table of text or "
    "numbers (CSV, JSON Lines or Parquet)."
)
_DATA_SUFFIXES = "zip tar tgz gz bz2 xz zst npz csv tsv txt data jsonl ndjson json parquet"
_SESSION_KEY = "model form"
_TASK_TITLES = {
    "classes": "One class",
    "multi-label": "Several labels",
    "regression": "Regression",
    "segmentation": "Segmentation",
}
_FURTHER_OUTPUTS_HELP = "More columns for the cloud to answer: each is one more label, or one more number."
_FURTHER_PRIVATE_HELP = "The audit attacks these too. Defences aim only at the first private label."


class Submission(NamedTuple):
    """What Add last started."""

    job_id: str
    fields: tuple[str, Options]
    """The name, and the other options."""


@dataclass
class Form:
    """What a visitor's form holds, apart from the values that its widgets keep themselves."""

    number: int = 0
    """It is part of every widget's key, so a form with the next number is empty."""
    files: dict[str, Path] = field(default_factory=dict)
    """Where each upload box's file is kept, by the box's label."""
    files_received: dict[str, int] = field(default_factory=dict)
    labels: dict[str, Any] = field(default_factory=dict)
    """The columns that were last chosen as labels, even if the present data lacks them."""
    add_requested: bool = False
    submitted: Submission | None = None
    edited_since: bool = False
    """Whether the fields differ from those that were submitted."""

    def key(self, name: str) -> str:
        return f"{name} {self.number}"

    def kept(self, name: str) -> dict[str, Any]:
        """Return the keyword arguments that make a widget keep its value while it is not drawn."""
        return {"key": self.key(name), "persist_state": "session"}


def current_form() -> Form:
    """Return the visitor's form."""
    return st.session_state.setdefault(_SESSION_KEY, Form())


def clear_form() -> None:
    """Give the visitor an empty form, and delete the old one's files unless a job is reading them."""
    form = current_form()
    discard_uploads(form.files.values(), backend.store().queue.jobs(ADD))
    st.session_state[_SESSION_KEY] = Form(form.number + 1)


def data_fields(form: Form) -> Options:
    """Draw the fields that say where the data is."""
    uploaded_path = _file_field(form, "Upload data", _DATA_SUFFIXES.split(), _DATA_FORMS)
    typed_path = st.text_input(
        f"Or give a {FIELD_LABELS['--data'].lower()}",
        disabled=bool(uploaded_path),
        placeholder="~/pictures",
        **form.kept("path"),
    )
    st.caption(_DATA_FORMS)
    unlabelled = st.checkbox(
        FIELD_LABELS["--unlabelled"],
        help="The trained network's own answers become the public label, so accuracy is agreement with it.",
        **form.kept("unlabelled"),
    )
    return {"data": uploaded_path or typed_path.strip().strip("\"'"), "unlabelled": unlabelled}


def model_fields(form: Form) -> Options:
    """Draw the fields for the network and its weights."""
    network = st.selectbox(
        FIELD_LABELS["--network"],
        list(ARCHITECTURES),
        index=None,
        format_func=lambda name: ARCHITECTURES[name].title,
        placeholder="None: train a suitable one",
        help="An architecture of your own is code, so it can be added only from a terminal or from Python.",
        **form.kept("network"),
    )
    hub_model = (
        st.text_input(
            "Or a Hugging Face model",
            placeholder="distilbert/distilgpt2, or a folder on the server",
            help="A classifier, an encoder or a language model of transformers, or a model of timm. Its tokenizer, "
            "preprocessing and labels come from its own files, and none of its code is run.",
            disabled=bool(network),
            **form.kept("hub model"),
        )
        .strip()
        .strip("\"'")
    )
    if hub_model and not network:
        return {"network": HUB_PREFIX + hub_model.removeprefix("https://huggingface.co/").removeprefix(HUB_PREFIX)}
    suffixes = ["safetensors", "pt", "pth", "ckpt", "bin"]
    weights = _file_field(form, FIELD_LABELS["--weights"], suffixes, "Read as weights only, never as code.")
    if network and ARCHITECTURES[network].pretrained and not weights:
        label = f"Download pretrained weights ({ARCHITECTURES[network].megabytes} MB)"
        if not st.toggle(label, True, **form.kept("pretrained")):
            weights = RANDOM
    return {"network": network, "weights": weights}


def reading_options(form: Form) -> Options:
    """Return the options that decide which columns the data has. Their fields are drawn after the columns are."""
    return {
        "input": st.session_state.get(form.key("input"), "").strip(),
        "encoding": st.session_state.get(form.key("encoding")),
    }


def label_fields(form: Form, columns: list[str], *, unlabelled: bool) -> Options:
    """Draw the fields that choose the labels among the data's `columns`. `groups` is returned as it was typed."""
    public_cell, private_cell, groups_cell, encoding_cell = st.columns([2, 2, 3, 2])
    with public_cell:
        public = _column_field(form, "--public", [] if unlabelled else columns, disabled=unlabelled)
        task = st.selectbox(
            FIELD_LABELS["--task"],
            list(_TASK_TITLES),
            index=None,
            placeholder=_AUTOMATIC,
            format_func=_TASK_TITLES.__getitem__,
            disabled=unlabelled,
            **form.kept("task"),
        )
        if public and task in ("multi-label", "regression") and len(columns) > 1:
            others = [column for column in columns if column != public]
            public = ",".join([public, *_more_columns_field(form, "Further outputs", others, _FURTHER_OUTPUTS_HELP)])
    with private_cell:
        private = _column_field(form, "--private", [*columns, NO_LABEL])
        others = [column for column in columns if column not in (public, private)]
        further = (
            _more_columns_field(form, "Further private labels", others, _FURTHER_PRIVATE_HELP)
            if private in columns and others
            else []
        )
    groups = groups_cell.text_input(
        FIELD_LABELS["--group"],
        placeholder="living=cat,dog; machine=car,ship",
        help="The groups become the public label, and the classes the private one. Put ; between groups.",
        disabled=unlabelled,
        **form.kept("groups"),
    )
    encoding = encoding_cell.selectbox(
        FIELD_LABELS["--encoding"],
        list(COMMON_ENCODINGS),
        index=None,
        placeholder=_AUTOMATIC,
        format_func=describe_encoding,
        accept_new_options=True,
        help="Choose it if names look garbled. It applies to every table, and to the vocabulary.",
        **form.kept("encoding"),
    )
    return {
        "public": public,
        "task": None if unlabelled else task,
        "private": [private, *further],
        "groups": "" if unlabelled else groups,
        "encoding": encoding,
    }


def preprocessing_fields(form: Form) -> Options:
    """Draw the fields that most data does not need."""

    def text(name: str, placeholder: str = _AUTOMATIC, **options: Any) -> None:
        label = FIELD_LABELS[f"--{name}"]
        chosen[name] = st.text_input(label, placeholder=placeholder, **options, **form.kept(name)).strip()

    def choice(name: str, choices: Sequence[Any]) -> None:
        label = FIELD_LABELS[f"--{name}"]
        chosen[name] = st.selectbox(label, choices, index=None, placeholder=_AUTOMATIC, **form.kept(name))

    chosen: Options = {}
    fields: list[Callable[[], None]] = [
        lambda: text("size", "N or HxW"),
        lambda: text("mean"),
        lambda: text("std"),
        lambda: choice("channels", [1, 3]),
        lambda: choice("resize", ["crop", "stretch"]),
        lambda: choice("kind", ["picture", "signal", "values"]),
        lambda: text("length", help="For a transformer. Longer texts are cut to this many tokens."),
        lambda: text("epochs", help="Train for this many epochs, even if there are weights."),
    ]
    with st.container(horizontal=True):
        for draw in fields:
            with st.container(width=132):
                draw()
    chosen["classes"] = st.text_area(
        FIELD_LABELS["--classes"],
        placeholder="The network's outputs in order: cat, dog, … (or one per line, or JSON)",
        height=68,
        **form.kept("classes"),
    ).strip()
    text("input")
    label = f"The {FIELD_LABELS['--vocabulary'].lower()} of text weights"
    chosen["vocabulary"] = _file_field(form, label, ["txt"], "Each token's word, one to a line.")
    return chosen


def _file_field(form: Form, label: str, suffixes: list[str], help_text: str) -> str | None:
    """Draw an upload box, and return the path at which its file is kept.

    A box forgets its file when the visitor leaves the page. So the file moves to the disk, and is named under the box.
    """

    def box_key() -> str:
        return form.key(f"{label} {form.files_received.get(label, 0)}")

    def remove() -> None:
        if label in form.files:
            discard_uploads([form.files.pop(label)], backend.store().queue.jobs(ADD))

    if file := st.session_state.get(box_key()):
        saved = save_upload(file, file.name, file.file_id)
        remove()
        form.files[label] = saved
        form.files_received[label] = form.files_received.get(label, 0) + 1
    with st.container(gap="xsmall"):
        st.file_uploader(label, suffixes, key=box_key(), help=help_text)
        path = form.files.get(label)
        if path is None:
            return None
        if not path.exists():
            st.warning(escape_markdown(f"{path.name} is no longer kept. Upload it again."))
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            size = f" ({format_bytes(path.stat().st_size)})" if path.exists() else ""
            st.markdown(f":material/draft: {escape_markdown(path.name + size)}", width="stretch")
            st.button("Take out", key=f"take out {label}", type="tertiary", icon=":material/close:", on_click=remove)
    return str(path)


def _column_field(form: Form, flag: str, choices: list[str], *, disabled: bool = False) -> str | None:
    """Draw a choice of a column, which starts at the last choice whenever the data has that column."""
    key = form.key(f"{flag} {choices}")
    last = form.labels.get(flag)
    st.session_state.setdefault(key, last if last in choices else None)
    chosen = st.selectbox(FIELD_LABELS[flag], choices, index=None, placeholder=_AUTOMATIC, key=key, disabled=disabled)
    if chosen or last in choices:
        form.labels[flag] = chosen
    return chosen


def _more_columns_field(form: Form, label: str, choices: list[str], help_text: str) -> list[str]:
    key = form.key(f"{label} {choices}")
    last = form.labels.get(label, [])
    st.session_state.setdefault(key, [name for name in last if name in choices])
    chosen = st.multiselect(label, choices, key=key, placeholder="None", help=help_text)
    form.labels[label] = [*chosen, *(name for name in last if name not in choices)]
    return chosen

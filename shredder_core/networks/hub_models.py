"""Building models of transformers and timm: from their files with their weights, or from a stored configuration."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import nn

from shredder_core.errors import ShredderError, quoted, short_list
from shredder_core.networks.adapters import Adapter, PictureAdapter, TextAdapter
from shredder_core.networks.hub_files import HubFiles, first_line
from shredder_core.networks.weights import load_weights, read_weights
from shredder_core.spec.scenario import HubModel
from shredder_core.system.extras import import_extra

# Each of these settings could make a library fetch or run code, or says where a file was.
_DROPPED_SETTINGS = (
    *("auto_map", "custom_pipelines", "quantization_config", "kernel_config", "backbone", "_name_or_path"),
    *("attn_implementation", "_attn_implementation", "experts_implementation", "_experts_implementation"),
    *("checkpoint_path", "pretrained", "pretrained_cfg_overlay", "cache_dir"),
)
_CLASSIFIER_ENDINGS = ("ForSequenceClassification", "ForImageClassification")
_LANGUAGE_MODEL_ENDINGS = ("ForCausalLM", "LMHeadModel")
_PROBE_TOKENS = [[5, 4, 3, 6]]


def describe_model(files: HubFiles) -> HubModel:
    """Read a model's configuration, and the role that its own weights were trained for."""
    config = _without_unsafe_settings(files.config)
    if files.is_timm:
        described = {name: config.get(name) for name in ("architecture", "num_classes", "model_args")}
        return HubModel(library="timm", role="classifier" if config.get("num_classes") else "encoder", config=described)
    if "quantization_config" in files.config or config.get("is_encoder_decoder"):
        raise ShredderError(f"{files.reference} is quantised, or has both an encoder and a decoder. Use another model.")
    if (
        "auto_map" in files.config
        and config.get("model_type") not in import_extra("transformers", "hub").CONFIG_MAPPING
    ):
        raise ShredderError(
            f"{files.reference} needs code from its own repository, which Shredder never runs. Use a model whose "
            "architecture is part of transformers."
        )
    saved_as = (config.get("architectures") or [""])[0]
    if saved_as.endswith(_CLASSIFIER_ENDINGS):
        return HubModel(library="transformers", role="classifier", config=config)
    role = "language model" if saved_as.endswith(_LANGUAGE_MODEL_ENDINGS) else "encoder"
    return HubModel(library="transformers", role=role, config=config)


def own_outputs(hub: HubModel) -> int | None:
    """Return how many outputs the model's own head has, if it has one."""
    if hub.role == "encoder":
        return None
    if hub.library == "timm":
        return int(hub.config["num_classes"])
    config = _transformers_config(hub)
    return int(config.vocab_size if hub.role == "language model" else config.num_labels)


def max_length(hub: HubModel) -> int:
    """Return the most tokens that a model of text takes."""
    config = _transformers_config(hub)
    # RoBERTa, MPNet and others whose padding token is 1 number their positions from 2.
    unused = 2 if getattr(config, "pad_token_id", 0) == 1 else 0
    return int(getattr(config, "max_position_embeddings", 512)) - unused


def build_hub_model(
    hub: HubModel, input_shape: tuple[int, ...], outputs: int, weights: Path | None = None
) -> nn.Module:
    """Build a model, with the weights in a repository's file if one is given. An encoder's head is always new."""
    if hub.library == "timm":
        return _build_timm(hub, outputs, weights)
    transformers = import_extra("transformers", "hub")
    takes_text = len(input_shape) == 1
    auto_class = {
        "encoder": transformers.AutoModel,
        "language model": transformers.AutoModelForCausalLM,
        "classifier": transformers.AutoModelForSequenceClassification
        if takes_text
        else transformers.AutoModelForImageClassification,
    }[hub.role]
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    options = {"trust_remote_code": False, "dtype": torch.float32}
    try:
        if weights is None:
            model = auto_class.from_config(_transformers_config(hub), **options)
        else:
            model, loading = auto_class.from_pretrained(
                weights.parent, config=_transformers_config(hub), output_loading_info=True, **options
            )
            # An encoder's pooler is not used, and a classifier's weights seldom have one.
            if missing := [name for name in loading["missing_keys"] if hub.role != "encoder" or "pooler" not in name]:
                raise ShredderError(f"The model's weights lack {short_list(sorted(missing))}.")
    except ShredderError:
        raise
    except Exception as error:  # A damaged file can make the library raise nearly anything.
        raise ShredderError(f"The model cannot be built from its files: {first_line(error)}.") from error
    return adapt(model.eval(), input_shape, new_outputs=outputs if hub.role == "encoder" else None)


def adapt(model: Any, input_shape: tuple[int, ...], new_outputs: int | None = None) -> Adapter:
    """Wrap a model of transformers. With `new_outputs` it is a bare encoder, and gets an untrained head."""
    adapter: Adapter
    if len(input_shape) > 1:
        adapter = PictureAdapter(model, input_shape)
        example = torch.zeros(1, *input_shape)
    else:
        adapter = TextAdapter(model)
        example = torch.tensor(_PROBE_TOKENS)
        if predicts_next_token(model):
            return _next_token_adapter(model, example)
    if new_outputs:
        adapter.head = nn.Identity()
        with torch.no_grad():
            adapter.head = nn.Linear(adapter(example).shape[1], new_outputs)
    return adapter


def is_transformers_model(model: nn.Module) -> bool:
    return any(base.__module__.startswith("transformers.") for base in type(model).__mro__)


def predicts_next_token(model: nn.Module) -> bool:
    return type(model).__name__.endswith(_LANGUAGE_MODEL_ENDINGS)


@torch.no_grad()
def _next_token_adapter(model: Any, example: torch.Tensor) -> TextAdapter:
    """Apply the language model's head to the last token alone, since it is often the costliest layer."""
    adapter = TextAdapter(model.base_model, model.get_output_embeddings(), reads_last_token=True)
    if torch.allclose(adapter(example), model(input_ids=example).logits[:, -1], rtol=1e-3, atol=1e-4):
        return adapter
    # The head is more than that layer. It may scale or cap the scores, for example.
    return TextAdapter(model, reads_last_token=True)


def _transformers_config(hub: HubModel) -> Any:
    transformers = import_extra("transformers", "hub")
    settings = _without_unsafe_settings(hub.config)
    model_type = settings.pop("model_type", None)
    if model_type not in transformers.CONFIG_MAPPING or model_type in ("timm_wrapper", "timm_backbone"):
        raise ShredderError(
            f"The installed transformers does not know the model type {quoted(model_type)}. Upgrade it, or use another "
            "model."
        )
    try:
        config = transformers.CONFIG_MAPPING[model_type].from_dict(settings)
    except Exception as error:  # Each configuration has checks, and errors, of its own.
        raise ShredderError(f"The model's configuration cannot be used: {first_line(error)}.") from error
    config.use_cache = False
    return config


def _build_timm(hub: HubModel, outputs: int, weights: Path | None) -> nn.Module:
    timm = import_extra("timm", "hub")
    config = _without_unsafe_settings(hub.config)
    architecture = str(config["architecture"])
    # timm would take a name with a colon for another repository to download.
    if ":" in architecture or not timm.is_model(architecture):
        raise ShredderError(
            f"The installed timm does not know {quoted(architecture)}. Upgrade it, or use another model."
        )
    arguments = (config.get("model_args") or {}) | {"num_classes": config.get("num_classes") or 0}
    try:
        model = timm.create_model(architecture, **arguments)
    except Exception as error:  # Each architecture has arguments, and errors, of its own.
        raise ShredderError(f"The model cannot be built from its files: {first_line(error)}.") from error
    if weights:
        load_weights(model, read_weights(weights), architecture)
    if hub.role == "encoder":
        model.reset_classifier(outputs)
    return model.eval()


def _without_unsafe_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Copy a configuration without `_DROPPED_SETTINGS`, at any depth."""

    def kept(settings: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in settings.items() if name not in _DROPPED_SETTINGS}

    return json.loads(json.dumps(config), object_hook=kept)

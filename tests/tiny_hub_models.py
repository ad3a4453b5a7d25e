"""Tiny models of transformers and timm, built from a configuration and saved as their libraries save them."""

import csv
import json

import numpy as np
import timm
import tokenizers
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file

MOODS = (["dull", "broken", "slow", "noisy"], ["bright", "sturdy", "quick", "quiet"])
THINGS = [f"thing{number}" for number in range(40)]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "the", "was", *MOODS[0], *MOODS[1], *THINGS]


def reviews(count=300):
    """Texts of 4 to 12 words, each with its mood and with its author, who has favourite things."""
    random = np.random.default_rng(0)
    rows = []
    for row in range(count):
        mood, author = row % 2, row // 2 % 2
        things = random.choice(THINGS[20 * author : 20 * author + 20], random.integers(1, 10))
        words = ["the", *things, "was", random.choice(MOODS[mood])]
        rows.append((" ".join(words), ("bad", "good")[mood], ("ann", "bob")[author]))
    return rows


def save_reviews(path, count=300):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label", "author"), *reviews(count)])
    return path


def tokenizer(*, marks_ends=True):
    backend = tokenizers.Tokenizer(tokenizers.models.WordPiece({word: at for at, word in enumerate(WORDS)}))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    backend.decoder = tokenizers.decoders.WordPiece()
    if marks_ends:
        backend.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    special = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **special)


def text_model(model_type, auto_class, **settings):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 32}
    inner = {"distilbert": {"hidden_dim": 32}, "gpt2": {"n_inner": 32}}.get(model_type, {"intermediate_size": 32})
    tokens = {"vocab_size": len(WORDS), "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    config = transformers.AutoConfig.for_model(model_type, initializer_range=0.2, **sizes | inner | tokens | settings)
    return auto_class.from_config(config).eval()


def trained_classifier():
    """A DistilBERT that has learned the reviews' moods. Its outputs are good and then bad."""
    model = text_model("distilbert", transformers.AutoModelForSequenceClassification, id2label={0: "GOOD", 1: "BAD"})
    texts, moods, _ = zip(*reviews(300), strict=True)
    batch = tokenizer()(list(texts), padding=True, return_tensors="pt", return_token_type_ids=False)
    labels = torch.tensor([mood == "bad" for mood in moods]).long()
    optimiser = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(30):
        optimiser.zero_grad()
        model(**batch, labels=labels).loss.backward()
        optimiser.step()
    return model.eval()


def save_text_model(folder, model, *, marks_ends=True):
    model.save_pretrained(folder)
    tokenizer(marks_ends=marks_ends).save_pretrained(folder)
    return folder


def save_picture_model(folder, model_type):
    torch.manual_seed(0)
    labels = {"id2label": {0: "light", 1: "dark"}}
    if model_type == "resnet":
        config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], **labels)
        processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.875, resample=3)
    else:
        sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
        config = transformers.ViTConfig(image_size=32, patch_size=8, **sizes | labels)
        processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    transformers.AutoModelForImageClassification.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def save_timm_model(folder):
    torch.manual_seed(0)
    folder.mkdir()
    model = timm.create_model("test_resnet", num_classes=2).eval()
    save_file(model.state_dict(), folder / "model.safetensors")
    inputs = {
        "input_size": [3, 32, 32],
        "crop_pct": 0.9,
        "interpolation": "bicubic",
        "mean": [0.4] * 3,
        "std": [0.3] * 3,
    }
    config = {
        "architecture": "test_resnet",
        "num_classes": 2,
        "label_names": ["light", "dark"],
        "pretrained_cfg": inputs,
    }
    (folder / "config.json").write_text(json.dumps(config))
    return model, inputs


def picture(number, size=(45, 61)):
    pixels = np.random.default_rng(number).integers(0, 128, (*size, 3), dtype=np.uint8) + 127 * (number % 2)
    return Image.fromarray(pixels)


def save_pictures(folder, count=140):
    for number in range(count):
        path = folder / ("dark", "light")[number % 2] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        picture(number).save(path)
    return folder

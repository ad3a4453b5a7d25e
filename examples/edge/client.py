"""Query `shredder serve` from a device without torch: python client.py EDGE.onnx URL INPUT..."""

import json
import os
import sys
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Otherwise ONNX Runtime reports its use to Microsoft.

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

SAFETENSORS_TYPES = {"float32": "F32", "float16": "F16", "uint8": "U8"}


def read_picture(path: str, form: dict) -> np.ndarray:
    channels, height, width = form["shape"]
    upright = ImageOps.exif_transpose(Image.open(path)).convert("RGBA")
    image = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")
    if side := form["resize_to"]:
        size = side[::-1] if isinstance(side, list) else [side * length // min(image.size) for length in image.size]
        whole = round if form["centring"] == "round" else int
        left, top = whole(max(0, size[0] - width) / 2), whole(max(0, size[1] - height) / 2)
        image = image.resize(size, Image.Resampling[form["interpolation"].upper()])
        image = image.crop((left, top, min(size[0], left + width), min(size[1], top + height)))
    resize = ImageOps.fit if form["resize"] == "crop" else Image.Image.resize
    image = resize(image.convert("L" if channels == 1 else "RGB"), (width, height), Image.Resampling.BILINEAR)
    return ((np.atleast_3d(np.asarray(image)) / 255 - form["mean"]) / form["std"]).transpose(2, 0, 1)


def safetensors_body(tensors: dict[str, np.ndarray]) -> bytes:
    entries, data = {}, b""
    for name, array in tensors.items():
        offsets = [len(data), len(data) + array.nbytes]
        entries[name] = {"dtype": SAFETENSORS_TYPES[array.dtype.name], "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    header = json.dumps(entries).encode()
    return len(header).to_bytes(8, "little") + header + data


def ask(edge: onnxruntime.InferenceSession, wire: dict, url: str, rows: np.ndarray) -> list[dict]:
    # The noise is only as secret as these numbers, so they come from the system and are never used twice.
    words = np.frombuffer(os.urandom(4 * len(rows) * edge.get_inputs()[1].shape[1]), np.uint32).reshape(len(rows), -1)
    outputs = edge.run(None, {"input": rows, "random": (words >> 8).astype(np.float32) / 2**24})
    body = safetensors_body({output.name: array for output, array in zip(edge.get_outputs(), outputs, strict=True)})
    token = {"Authorization": f"Bearer {os.environ['SHREDDER_TOKEN']}"} if os.environ.get("SHREDDER_TOKEN") else {}
    address = urlsplit(url if "://" in url else f"http://{url}")
    cloud = (HTTPSConnection if address.scheme == "https" else HTTPConnection)(address.netloc, timeout=30)
    cloud.request("POST", address.path.rstrip("/") + wire["path"], body, wire["headers"] | token)
    response = cloud.getresponse()
    return json.load(response) if response.status == 200 else sys.exit(f"The cloud refused: {response.read().decode()}")


def main(model: str, url: str, *paths: str) -> None:
    edge = onnxruntime.InferenceSession(model)
    form, wire = (json.loads(edge.get_modelmeta().custom_metadata_map[key]) for key in ("preprocessing", "wire"))
    for path in paths:
        rows = read_picture(path, form) if form["takes_picture_files"] and not path.endswith(".npy") else np.load(path)
        if rows.dtype.kind != np.dtype(form["dtype"]).kind or not np.isfinite(rows).all():
            sys.exit(f"{path} must hold finite {form['dtype']} values. {' '.join(form['steps'])}")
        rows = np.array(rows, form["dtype"], ndmin=len(form["shape"]) + 1)
        for start in range(0, len(rows), wire["most_rows"]):
            for answer in ask(edge, wire, url, rows[start : start + wire["most_rows"]]):
                print(json.dumps({"input": path} | answer), flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except Exception as error:  # ONNX Runtime's errors have no narrower class in common.
        sys.exit(f"Error: {error}")

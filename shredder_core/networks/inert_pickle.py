"""Reading the tensors of a PyTorch file that also holds other Python objects, without making those objects.

Apart from `OrderedDict`, nothing that the file names is imported or called, not even torch's own functions. Each name
becomes an empty class that only records its arguments, and tensors are then built from those records and the file's
raw bytes.
"""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any, NamedTuple

import torch
from torch import Tensor

_STORAGE_DTYPES = {
    "torch.DoubleStorage": torch.float64,
    "torch.FloatStorage": torch.float32,
    "torch.HalfStorage": torch.float16,
    "torch.BFloat16Storage": torch.bfloat16,
    "torch.LongStorage": torch.int64,
    "torch.IntStorage": torch.int32,
    "torch.ShortStorage": torch.int16,
    "torch.CharStorage": torch.int8,
    "torch.ByteStorage": torch.uint8,
    "torch.BoolStorage": torch.bool,
    "torch.ComplexFloatStorage": torch.complex64,
}
_TENSORS = ("torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2")
_PARAMETERS = ("torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state")
# Before torch 1.6, a file began with three pickles: a magic number, a version and a description of the machine.
_OLD_FORMAT_HEADERS = 3
_OLD_FORMAT_COUNT_BYTES = 8


class RunsCode(Exception):
    """The file is a program, or calls an object's method as it loads. Saved settings do neither."""


class Placeholder:
    """Stands for an object of any class, or for the result of any function."""

    name = ""
    arguments: tuple[Any, ...]
    entries: dict[Any, Any]
    """What the object holds, if it is a kind of dictionary."""

    def __new__(cls, *arguments: Any, **_: Any) -> "Placeholder":
        placeholder = super().__new__(cls)
        placeholder.arguments = arguments
        placeholder.entries = {}
        return placeholder

    def __call__(self, *_: Any) -> None:
        raise RunsCode

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def __setstate__(self, state: Any) -> None:
        """Discard the object's attributes."""

    def extend(self, items: Iterable[Any]) -> None:
        """Discard the items of a kind of list."""

    def append(self, item: Any) -> None:
        """Discard an item of a kind of list."""


class _Storage(NamedTuple):
    key: str
    dtype: torch.dtype | None


class InertFile(NamedTuple):
    """What a file holds, with a `Placeholder` for each object and each tensor."""

    content: Any
    tensor: Callable[[Any], Tensor | None]
    """Returns the tensor that a part of `content` stands for, or None if it stands for anything else."""


# The unpickler that is written in C allocates as much memory as an index in the file asks for.
class _InertUnpickler(pickle._Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="utf-8", errors="replace")
        self.dtypes: dict[str, torch.dtype | None] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if module in ("builtins", "__builtin__") and name == "getattr":
            # This is how a nested class, a member of an enumeration or a bound method is pickled.
            return lambda owner, member: _placeholder_class(str(member)) if isinstance(owner, type) else Placeholder()
        return _placeholder_class(f"{module}.{name}")

    def persistent_load(self, saved_id: Any) -> Any:
        if saved_id[0] == "module":  # The old format keeps a layer's class with its source code.
            return saved_id[1]
        _, kind, key, *_ = saved_id
        self.dtypes[key] = _STORAGE_DTYPES.get(kind.name.replace(".cuda.", "."))
        return _Storage(key, self.dtypes[key])


def _placeholder_class(name: str) -> type:
    return type("Placeholder", (Placeholder,), {"name": name})


def read_inert(path: Path) -> InertFile:
    """Read a file that `torch.save` wrote. A damaged one may raise nearly any error."""
    content, raw = _read_zip(path) if zipfile.is_zipfile(path) else _read_old_format(path)

    def tensor(record: Any) -> Tensor | None:
        if isinstance(record, Placeholder) and record.name in _PARAMETERS:
            record = record.arguments[0]
        if not isinstance(record, Placeholder) or record.name not in _TENSORS:
            return None
        (key, dtype), offset, shape, strides, *_ = record.arguments
        values = torch.frombuffer(raw[key], dtype=dtype) if raw[key] else torch.empty(0, dtype=dtype)
        return values.as_strided(shape, strides, offset)  # This checks the bounds.

    return InertFile(content, tensor)


def _read_zip(path: Path) -> tuple[Any, dict[str, bytearray]]:
    with zipfile.ZipFile(path) as archive:
        folder = archive.namelist()[0].partition("/")[0]
        if f"{folder}/constants.pkl" in archive.namelist():  # TorchScript
            raise RunsCode
        with archive.open(f"{folder}/data.pkl") as file:
            unpickler = _InertUnpickler(file)
            content = unpickler.load()
        raw = {key: bytearray(archive.read(f"{folder}/data/{key}")) for key in unpickler.dtypes}
    return content, raw


def _read_old_format(path: Path) -> tuple[Any, dict[str, bytearray]]:
    """The content is followed by a list of its storages, and then by each one's number of values and its bytes."""
    with path.open("rb") as file:
        for _ in range(_OLD_FORMAT_HEADERS):
            _InertUnpickler(file).load()
        unpickler = _InertUnpickler(file)
        content = unpickler.load()
        raw = {}
        for key in _InertUnpickler(file).load():
            count = int.from_bytes(file.read(_OLD_FORMAT_COUNT_BYTES), "little")
            dtype = unpickler.dtypes[key] or torch.uint8
            raw[key] = bytearray(file.read(min(count * dtype.itemsize, path.stat().st_size)))
    return content, raw

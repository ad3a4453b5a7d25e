"""Keeping control characters from the terminal, which would obey those in a class name or a file name."""

import sys
import traceback
from collections.abc import Iterable
from typing import Any, TextIO

# All of C0 but the tab and the line feed, then DEL and C1.
_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\t\n"}


def escape_controls(text: str) -> str:
    """Write each control character as Python would, such as `\\x1b`. JSON in ASCII has none, so it stays as it is."""
    return text.translate(_ESCAPES)


class EscapingStream:
    """A text stream that escapes control characters on their way to another."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        # Rich writes its own colours and cursor movements to the stream of this name. Its callers escape their text.
        self.rich_proxied_file = stream

    def write(self, text: str) -> int:
        # A progress bar starts each redrawing with a carriage return.
        start = "\r" if text.startswith("\r") else ""
        self._stream.write(start + escape_controls(text.removeprefix(start)))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def isatty(self) -> bool:
        """Deny being a terminal, so that other libraries send no colours, which would be escaped too."""
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def escape_standard_streams() -> None:
    """Escape all that this process prints from now on, including logs, warnings and tracebacks."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is not None and not isinstance(stream, EscapingStream):
            setattr(sys, name, EscapingStream(stream))
    if sys.excepthook is sys.__excepthook__:
        sys.excepthook = traceback.print_exception  # From Python 3.13, the default colours what it prints.

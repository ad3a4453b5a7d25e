"""Where Shredder's files live."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries the dashboard inside the package; a checkout, editable installs too, has it above.
APP_ROOT = _PACKAGE / "_app" if (_PACKAGE / "_app" / "app.py").is_file() else _PACKAGE.parent
ASSETS = APP_ROOT / "assets"


def home() -> Path:
    """The folder of the store and the cache."""
    chosen = os.environ.get("SHREDDER_HOME")
    return Path(chosen).expanduser().resolve() if chosen else platformdirs.user_data_path("shredder", False)

"""Where Shredder's files live."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries the dashboard inside the package. In a checkout or an editable install it is beside the package.
APP_ROOT = _PACKAGE / "_app" if (_PACKAGE / "_app" / "app.py").is_file() else _PACKAGE.parent
ASSETS = APP_ROOT / "assets"


def home() -> Path:
    """Return the folder of the store, the added scenarios and the cache. SHREDDER_HOME sets it."""
    if setting := os.environ.get("SHREDDER_HOME"):
        return Path(setting).expanduser().resolve()
    return platformdirs.user_data_path("shredder", appauthor=False)

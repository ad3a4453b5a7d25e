"""Imported by the fork server, so that each worker starts with all that a job needs."""

import atexit
import gc
import importlib
import os

# Collecting while torch loads only wastes time, and a worker that collected what it inherits would copy it all.
gc.disable()
try:
    for module in ("shredder_core.runs.pool", "shredder_core.runs.handlers"):
        importlib.import_module(module)
finally:
    gc.freeze()
    gc.enable()
# Taking torch apart at exit would keep the command's output open for another half second.
atexit.register(os._exit, 0)

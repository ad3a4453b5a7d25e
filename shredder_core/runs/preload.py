"""Imported by the fork server, so that each worker starts with all that a job needs."""

import gc
import importlib

# Collecting while torch loads only wastes time, and a worker that collected what it inherits would copy it all.
gc.disable()
try:
    for module in ("shredder_core.runs.pool", "shredder_core.runs.tasks"):
        importlib.import_module(module)
finally:
    gc.freeze()
    gc.enable()

"""Imported by the fork server, so that each worker starts with all that a job needs."""

import atexit
import gc
import os

# Collecting while torch loads only wastes time, and a worker that collected what it inherits would copy it all.
gc.disable()
try:
    from shredder_core.runs import handlers, pool  # noqa: F401
finally:
    gc.freeze()
    gc.enable()
# Taking torch apart at exit would keep the command's output open for another half second.
atexit.register(os._exit, 0)

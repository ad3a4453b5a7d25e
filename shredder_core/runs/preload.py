"""Imported by the fork server, so that each worker starts with all that a job needs."""

import atexit
import gc
import os

# Collecting garbage while torch loads only wastes time. Freezing then keeps each worker's collector away from the
# objects that it inherits, whose memory pages would otherwise be copied.
gc.disable()
try:
    from shredder_core.runs import handlers, pool  # noqa: F401
finally:
    gc.freeze()
    gc.enable()
# Finalising torch at exit would keep the command's output open for another half second.
atexit.register(os._exit, 0)

"""The Python API: every function in `shredder_core.__all__`, and the report that they return.

Importing any part of Shredder imports this package, so this is where the built-in defences are registered.
"""

from shredder_core.defences import BUILT_IN_METHODS
from shredder_core.spec.methods import METHODS

METHODS.add_built_in(BUILT_IN_METHODS)

"""Listing and registering defences and attacks."""

import warnings
from collections.abc import Iterable
from typing import Any

from shredder_core.errors import ShredderError, quoted
from shredder_core.spec.attacks import ATTACKS, Attack
from shredder_core.spec.methods import METHODS, Method
from shredder_core.spec.registry import Entry, Registry


def list_methods() -> list[dict[str, Any]]:
    """Describe every built-in, installed and registered defence, as `shredder methods --json` does.

    A broken plug-in raises nothing. It is left out, with a warning that names it.

    Returns:
        A dict for each defence, with its `name`, `title`, `summary`, `knob`, `knob_values`, `needs`, `retrains` and
        `settings`. Its `plugin` says where it came from, and is None for a built-in one.

    Example:
        print([method["name"] for method in shredder_core.list_methods()])
    """
    return _describe(METHODS)


def list_attacks() -> list[dict[str, Any]]:
    """Describe every installed and registered attack, as `shredder methods --attacks --json` does.

    A broken plug-in raises nothing. It is left out, with a warning that names it.

    Returns:
        A dict for each attack, with its `name`, `title`, `summary`, `target`, `kinds` and `plugin`. The built-in
        attackers, which every run faces, are not listed.

    Example:
        print([attack["name"] for attack in shredder_core.list_attacks()])
    """
    return _describe(ATTACKS)


def register(plugin: Method | Attack) -> None:
    """Add a defence or an attack to this process, in place of any plug-in of the same name.

    A registered defence can be asked for by its name. A registered attack is made on every later run that it suits.
    Shredder cannot tell whether an object's code has changed, so its results are computed anew on each call.

    Args:
        plugin: The declaration of the defence or the attack.

    Raises:
        ShredderError: If it is neither, or if a built-in defence has its name.

    Example:
        shredder_core.register(rounding)
        reports = shredder_core.sweep("lenet-mnist", methods=["rounding", "laplace"])
    """
    if isinstance(plugin, Method):
        METHODS.register(plugin)
    elif isinstance(plugin, Attack):
        ATTACKS.register(plugin)
    else:
        raise ShredderError(f"Give a shredder_core.Method or a shredder_core.Attack, not {quoted(plugin)}.")


def unregister(name: str) -> None:
    """Remove a plug-in defence or attack from this process. Its stored results stay.

    Args:
        name: The plug-in's name.

    Raises:
        ShredderError: If no plug-in has that name.

    Example:
        shredder_core.unregister("rounding")
    """
    removed = [METHODS.unregister(name), ATTACKS.unregister(name)]
    if not any(removed):
        raise ShredderError(f"There is no plug-in named {quoted(name)}.")


def method_name(method: str | Method) -> str:
    """Return the name of the defence that an API call was given. If it is an object, it is registered."""
    return method_names([method])[0]


def method_names(methods: str | Method | Iterable[str | Method] | None) -> list[str]:
    """Return the names of the defences that an API call was given. Those given as objects are registered."""
    METHODS.renew_revisions()
    ATTACKS.renew_revisions()
    return _register_and_name(METHODS, Method, methods)


def attack_names(attacks: str | Attack | Iterable[str | Attack] | None) -> list[str]:
    """Return the names of the attacks that an API call was given. Those given as objects are registered."""
    ATTACKS.renew_revisions()
    return _register_and_name(ATTACKS, Attack, attacks)


def _register_and_name(registry: Registry[Entry], entry_type: type[Entry], argument: object) -> list[str]:
    names = []
    for item in _as_list(argument):
        if isinstance(item, str):
            names.append(item)
        elif isinstance(item, entry_type):
            # An installed or built-in entry keeps its origin, so that its stored runs are still reused.
            if registry.get(item.name) is not item:
                registry.register(item)
            names.append(item.name)
        else:
            raise ShredderError(f"Give a name or a shredder_core.{entry_type.__name__}, not {quoted(item)}.")
    return names


def _as_list(argument: object) -> list[object]:
    """List the items of an argument that may be one item or several. None and "" both mean no items."""
    if isinstance(argument, Iterable) and not isinstance(argument, str):
        return list(argument)
    return [argument] if argument else []


def _describe(registry: Registry[Method] | Registry[Attack]) -> list[dict[str, Any]]:
    for problem in registry.problems:
        warnings.warn(problem, stacklevel=3)
    return registry.describe()

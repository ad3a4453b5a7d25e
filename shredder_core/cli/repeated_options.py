"""Refusing an option that is given two different values, of which the parser would silently keep the last."""

import copy
from typing import Any

from typer.core import TyperCommand, TyperOption

from shredder_core.errors import ShredderError, quoted


class StrictCommand(TyperCommand):
    """A command whose options take one value each, unless they are declared as lists."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        single_options = [option for option in self.params if isinstance(option, TyperOption) and not option.multiple]
        # A first pass reads the arguments as if every option could be repeated.
        collector = copy.copy(self)
        collector.params = [_repeatable(option) if option in single_options else option for option in self.params]
        given, _, _ = collector.make_parser(ctx).parse_args(list(args))
        for option in single_options:
            _check_one_value(option, given.get(option.name or "", []))
        return super().parse_args(ctx, args)


def _repeatable(option: Any) -> Any:
    repeatable = copy.copy(option)
    repeatable.multiple = True
    return repeatable


def are_same_value(first: object, second: object) -> bool:
    """Say whether two values from the command line are one, as 2 and 2.0 are."""
    try:
        return first == second or float(str(first)) == float(str(second))
    except ValueError:
        return False


def _check_one_value(option: TyperOption, values: list[object]) -> None:
    others = [value for value in values if not are_same_value(value, values[0])]
    if not others:
        return
    if option.is_flag:
        raise ShredderError(f"{option.opts[0]} and {option.secondary_opts[0]} contradict each other. Keep one.")
    # An option that can come from the environment may be a secret.
    given = "two" if option.envvar else f"{quoted(values[0])} and {quoted(others[0])}"
    raise ShredderError(f"{option.opts[0]} takes one value, but was given {given}. Keep one.")

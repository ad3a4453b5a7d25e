"""How a plug-in attack is declared, and the registry of attacks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_args

from shredder_core.errors import ShredderError, unknown_name
from shredder_core.spec.input_kind import Kind
from shredder_core.spec.registry import Registry, check_entry
from shredder_core.spec.report import AttackTarget, Labels


@dataclass(frozen=True, kw_only=True)
class Attack:
    """The declaration of an attack that finished runs face besides the built-in audit.

    The attack only trains a predictor. Shredder grades it on the test split, with and without the defence.

    Args:
        name: What `--attack` calls it: lower-case letters, digits, hyphens and underscores.
        title: What pages and reports call it.
        summary: One sentence on what it does.
        target: What it tries to get: the "private label", or the "input" itself (a picture, or a text's words).
        implementation: Is called with no arguments, and returns an object with the function `train`
            (see `shredder_core.plugin.AttackImplementation`). Give a class, or a function that imports a module
            and returns it, which keeps torch out of the dashboard.
        kinds: The kinds of input that it suits.

    Raises:
        ShredderError: If the name, the target or a kind is not valid.

    Example:
        Attack(
            name="nearest-neighbours",
            title="Nearest neighbours",
            summary="Gives each query the private label of the most similar queries that it has seen.",
            target="private label",
            implementation=NearestNeighbours,
        )
    """

    name: str
    title: str
    summary: str
    target: AttackTarget
    implementation: Callable[[], Any]
    kinds: tuple[Kind, ...] = get_args(Kind)

    def __post_init__(self) -> None:
        check_entry(self.name, self.implementation)
        if self.target not in get_args(AttackTarget):
            raise unknown_name("target", self.target, get_args(AttackTarget), where=f"for {self.name}")
        for kind in self.kinds:
            if kind not in get_args(Kind):
                raise unknown_name("kind", kind, get_args(Kind), where=f"for {self.name}")

    def why_unsuitable(self, labels: Labels) -> str | None:
        """Why the attack cannot be made on a run with these labels, or None if it can."""
        if labels.kind not in self.kinds:
            return f"it does not take inputs of the kind {labels.kind}"
        if self.target == "private label" and labels.private is None:
            return "the scenario has no private label"
        return None

    def check_suits(self, labels: Labels) -> None:
        if reason := self.why_unsuitable(labels):
            raise ShredderError(f"The attack {self.name} cannot be made on this run, because {reason}.")

    def describe(self) -> dict[str, Any]:
        """The attack as `shredder methods --attacks --json` lists it."""
        facts = {"name": self.name, "title": self.title, "summary": self.summary}
        return facts | {"target": self.target, "kinds": list(self.kinds)}


ATTACKS = Registry("attack", Attack, "shredder.attacks")

"""The efforts of learning and of the audit, as the URLs of Explore, Compare and Cut hold them."""

from dataclasses import dataclass, field

from shredder_core.dashboard.url import UrlReader
from shredder_core.spec.effort import Effort, check_effort, default_effort
from shredder_core.spec.request import Request

PARAMETERS = ("effort", "audit_effort")


@dataclass(frozen=True)
class Efforts:
    """What a page's two controls of effort are set to."""

    learning: Effort = field(default_factory=default_effort)
    audit: Effort | None = None
    """None if the audit follows learning."""

    @classmethod
    def from_request(cls, request: Request) -> "Efforts":
        """Return the efforts that a request names. One that release 1 stored names none, and gets the defaults."""
        learning = request.effort or default_effort()
        return cls(learning, None if request.audit_effort == learning else request.audit_effort)

    @classmethod
    def read(cls, url: UrlReader, names: tuple[str, str] = PARAMETERS) -> "Efforts":
        """Read the efforts from the two parameters of these names."""
        learning_name, audit_name = names
        return cls(url.read(learning_name, check_effort, default_effort()), url.read(audit_name, check_effort, None))

    def parameters(self, names: tuple[str, str] = PARAMETERS) -> dict[str, Effort | None]:
        """Return the values from which `read` gives these efforts back. A default is None."""
        learning_name, audit_name = names
        return {learning_name: None if self.learning == default_effort() else self.learning, audit_name: self.audit}


def describe_efforts(request: Request) -> str:
    """Say with what effort a run was asked for: `at quick effort, with a thorough audit`."""
    if request.effort is None:
        return "by an earlier version"
    audit = "" if request.audit_effort == request.effort else f", with a {request.audit_effort} audit"
    return f"at {request.effort} effort{audit}"

"""How long a network takes, as measured on this machine."""

from pydantic import BaseModel


class Timing(BaseModel):
    """Measured on this machine, one input at a time."""

    edge_ms: dict[str, float]
    whole_ms: float
    input_bytes: int

"""How long a network takes to run."""

from pydantic import BaseModel


class Timing(BaseModel):
    """A network's latency for one input at a time, measured on the machine that runs Shredder."""

    edge_ms: dict[str, float]
    """For each cut, the time up to that cut."""
    whole_ms: float
    """The time for the whole network."""
    input_bytes: int
    """The size of the input, which is what is uploaded if the cloud runs the whole network."""

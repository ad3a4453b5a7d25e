"""One picture as recorded decoders redraw it from each of a network's stages."""

from pydantic import BaseModel

from shredder_core.spec.query_trace import Prediction


class RedrawnCut(BaseModel):
    """What one cut's decoder makes of the undefended activation."""

    cut: str
    picture: str
    """A data URI."""
    ssim: float


class Redrawing(BaseModel):
    """A picture as the network takes it, what is redrawn from each cut, and the network's answer."""

    input: str
    """A data URI."""
    cuts: list[RedrawnCut]
    answer: Prediction


class DecoderRecord(BaseModel):
    """What is known of a scenario's recorded decoders without loading them."""

    command: str
    """The command that trained them."""
    fingerprint: str
    """That of the scenario that they were trained for."""
    test_ssim: dict[str, float]
    """Each decoder's mean SSIM on the test split, by the name of its cut, from the shallowest."""
    samples: list[Redrawing]
    """The scenario's samples, redrawn."""

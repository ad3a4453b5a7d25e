"""The scenarios that come with Shredder. To add one, implement `EmbeddedScenario` and list it here."""

from shredder_core.scenarios.embedded import cluttered_digits, fashion, mnist, photos, speeches
from shredder_core.scenarios.embedded.interface import EmbeddedScenario

_SCENARIOS: list[EmbeddedScenario] = [
    *mnist.SCENARIOS,
    fashion.Footwear(),
    speeches.Era(),
    photos.PhotosScenario(),
    cluttered_digits.WhereIsTheDigit(),
]
EMBEDDED_SCENARIOS = {scenario.name: scenario for scenario in _SCENARIOS}
"""By name. Their assets are made in this order, so one may start from the weights of an earlier one."""

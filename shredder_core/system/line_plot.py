"""Small line plots of signals, as SVG that a page can embed."""

import base64

import numpy as np

_WIDTH = 200
_HEIGHT = 200
_MAX_CHANNELS = 8
_MAX_POINTS = 200
_INK = "#0072B2"
_BACKGROUND_INK = "#A6A6A6"


def signal_uri(signal: np.ndarray, original: np.ndarray | None = None) -> str:
    """Plot the first channels of [channels, time], one under another, and return the plot as a data URI.

    With an `original`, that is drawn in grey behind the signal, and sets each channel's scale.
    """
    step = -(-signal.shape[1] // _MAX_POINTS)
    shown = signal[:_MAX_CHANNELS, ::step]
    reference = shown if original is None else original[:_MAX_CHANNELS, ::step]
    lines = [] if original is None else _lines(reference, reference, _BACKGROUND_INK, thickness=3)
    lines += _lines(shown, reference, _INK, thickness=1.6)
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}">'
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="#F7F7F7"/>{"".join(lines)}</svg>'
    )
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def _lines(signal: np.ndarray, reference: np.ndarray, colour: str, thickness: float) -> list[str]:
    channels, points = signal.shape
    lowest, highest = reference.min(1, keepdims=True), reference.max(1, keepdims=True)
    # The reference fills the middle 70% of each channel's band, and the rest is room for a signal that overshoots.
    heights = 0.7 * (np.nan_to_num(signal) - (lowest + highest) / 2) / np.where(highest > lowest, highest - lowest, 1)
    ys = (np.arange(channels)[:, None] + 0.5 - heights.clip(-0.5, 0.5)) * _HEIGHT / channels
    xs = np.linspace(2, _WIDTH - 2, points)
    style = f'fill="none" stroke="{colour}" stroke-width="{thickness}" stroke-linejoin="round"'
    paths = [" ".join(f"{x:.0f},{y:.1f}" for x, y in zip(xs, row, strict=True)) for row in ys]
    return [f'<polyline points="{path}" {style}/>' for path in paths]

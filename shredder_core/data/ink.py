"""Finding one handwritten figure in a photograph that also shows a desk, the paper's edges and shadows.

Everything that is darker or lighter than what surrounds it might be ink. Each such patch is scored by how much it looks
like writing: a long thin stroke, near the middle, on a plain surface. The best one is the figure.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

SIDE = 400
"""The longer side of the pictures that this module takes. Its filters' sizes are in their pixels."""

_BLUR_PIXELS = 0.7
# Ink is what is narrower than the window. A small one ignores shadows, and only a large one finds a thick stroke.
_WINDOWS = (13, 35, 101)
_CONTRAST_LEVELS = (0.07, 0.18, 0.4)
# Paper is taken to be at least this bright, so that noise in deep shadow is not magnified into ink.
_MIN_PAPER_BRIGHTNESS = 0.3
_PATCHES_PER_LEVEL = 3
_MIN_FIGURE_PIXELS = 12
# A patch's score is multiplied by these if it is lighter than its surface, and if it runs out of the picture.
_LIGHT_INK_PRIOR = 0.6
_CUT_OFF_PRIOR = 0.1
# The score falls off for strokes thicker than this share of their extent, and for surroundings with more edges than
# this share of the stroke's own.
_THICK_STROKE = 0.2
_BUSY_SURFACE = 0.12
_MAX_GAP_PIXELS = 5
# It also falls off if more than this share of the outline is open. There, the shade changes by less than this share
# of what it does elsewhere.
_OPEN_OUTLINE = 0.1
_SAME_SHADE = 0.2
_MIN_SCORE = 0.003
# A pixel of the figure has at least this share of the contrast of its strongest ink.
_INK_THRESHOLD = 0.45
# Strokes this close together are one. Further ones belong to the figure if they are this near, as a share of its
# extent, and this heavy, as a share of its ink.
_JOIN_PIXELS = 7
_MAX_STROKE_GAP = 0.25
_MIN_STROKE_WEIGHT = 0.08
_NEIGHBOURS = np.ones((3, 3), bool)

Box = tuple[slice, ...]


class _Patch(NamedTuple):
    """Connected pixels that stand out from their surroundings."""

    score: float
    box: Box
    mask: np.ndarray
    """Which pixels of the box are the patch's."""
    contrast: np.ndarray
    """How far each pixel of the whole picture stands out, in the way that the patch does."""


def find_figure(grey: np.ndarray) -> np.ndarray | None:
    """Return a mask of the figure's ink, given [height, width] values from 0 to 1. None if nothing looks written."""
    grey = ndimage.gaussian_filter(grey, _BLUR_PIXELS)
    best = max(_patches(grey), key=lambda patch: patch.score, default=None)
    if best is None or best.score < _MIN_SCORE:
        return None
    return _with_loose_strokes(best)


def extent(mask: np.ndarray) -> int:
    """Return the distance between a mask's outermost pixels, along its longer side."""
    return int(max(np.ptp(coordinates) for coordinates in np.nonzero(mask)))


def _patches(grey: np.ndarray) -> Iterator[_Patch]:
    """Yield the likeliest patches of dark and of light ink, for every window and every level of contrast."""
    edges = ndimage.gaussian_gradient_magnitude(grey, 1)
    y, x = (np.linspace(-1, 1, side, dtype=np.float32) for side in grey.shape)
    centrality = np.exp(-3 * (y[:, None] ** 2 + x**2))
    for window in _WINDOWS:
        paper = ndimage.grey_closing(grey, window)
        dark_ink = (paper - grey) / np.maximum(paper, _MIN_PAPER_BRIGHTNESS)
        light_ink = grey - ndimage.grey_opening(grey, window)
        for contrast, inkiness, prior in ((dark_ink, -grey, 1), (light_ink, grey, _LIGHT_INK_PRIOR)):
            for level in _CONTRAST_LEVELS:
                for box, mask, is_cut_off in _heaviest_components(contrast > level, centrality):
                    score = prior * centrality[box][mask].mean() * math.sqrt(contrast[box][mask].mean())
                    score *= _likeness_to_writing(mask, edges[box]) * (_CUT_OFF_PRIOR if is_cut_off else 1)
                    score *= math.exp(-_open_share(mask, inkiness[box]) / _OPEN_OUTLINE)
                    yield _Patch(score, box, mask, contrast)


def _heaviest_components(is_ink: np.ndarray, centrality: np.ndarray) -> Iterator[tuple[Box, np.ndarray, bool]]:
    """Yield a box around each, its mask in that box, and whether it touches the picture's border."""
    components, count = ndimage.label(is_ink, _NEIGHBOURS)
    weights = np.bincount(components[is_ink], centrality[is_ink], count + 1).astype(float)
    on_border = _labels_on_border(components)
    weights[on_border] *= _CUT_OFF_PRIOR
    boxes = ndimage.find_objects(components)
    for label in np.argsort(-weights)[:_PATCHES_PER_LEVEL]:
        size = max(side.stop - side.start for side in boxes[label - 1]) if label else 0
        if size >= _MIN_FIGURE_PIXELS:
            box = _widened(boxes[label - 1], _JOIN_PIXELS + size // 8)
            yield box, components[box] == label, label in on_border


def _likeness_to_writing(mask: np.ndarray, edges: np.ndarray) -> float:
    """Score a patch by its size, its thinness, and how few edges there are around it."""
    size = 1 + extent(mask)
    outline = mask & ~ndimage.minimum_filter(mask, 3, mode="constant")
    # Narrow gaps are closed first, or a sheet would seem thin for the writing that it has on it.
    solid = ndimage.grey_closing(mask, _MAX_GAP_PIXELS)
    stroke_width = 2 * solid.sum() / (solid & ~ndimage.minimum_filter(solid, 3, mode="constant")).sum()
    surroundings = ~ndimage.maximum_filter(mask, _JOIN_PIXELS)
    if not surroundings.any():
        return 0
    busyness = edges[surroundings].mean() / (edges[outline].mean() + 1e-6)
    return float(size / SIDE * np.exp(-((stroke_width / size / _THICK_STROKE) ** 3) - busyness / _BUSY_SURFACE))


def _open_share(mask: np.ndarray, inkiness: np.ndarray) -> float:
    """Return the share of a patch's outline beyond which its shade goes on, as a sheet does beyond its corner."""
    reach = _JOIN_PIXELS + 2
    rim = ndimage.maximum_filter(mask, reach) & ~ndimage.maximum_filter(mask, _JOIN_PIXELS)
    if not rim.any():
        return 1
    drops = (ndimage.maximum_filter(np.where(mask, inkiness, -1), reach) - inkiness)[rim]
    return float((drops < _SAME_SHADE * np.percentile(drops, 75)).mean())


def _with_loose_strokes(patch: _Patch) -> np.ndarray:
    """Return the ink of a patch, with that of the separate strokes that belong to it, such as the bar of a 5."""
    is_patch = np.zeros(patch.contrast.shape, bool)
    is_patch[patch.box] = patch.mask
    size = extent(patch.mask)
    box = _widened(patch.box, size)
    contrast, is_patch = patch.contrast[box], is_patch[box]
    is_ink = contrast > _INK_THRESHOLD * np.percentile(contrast[is_patch], 95)
    main_stroke = is_ink & ndimage.maximum_filter(is_patch, _JOIN_PIXELS)
    others = is_ink & ~main_stroke
    components, count = ndimage.label(ndimage.maximum_filter(others, _JOIN_PIXELS))
    weights = np.bincount(components[others], minlength=count + 1)
    # What runs on out of the box is the desk, or a ruled line.
    weights[_labels_on_border(components)] = 0
    is_near = ndimage.distance_transform_edt(~main_stroke) <= _JOIN_PIXELS + _MAX_STROKE_GAP * size
    nearby = np.unique(components[is_near & others])
    strokes = nearby[weights[nearby] >= _MIN_STROKE_WEIGHT * main_stroke.sum()]
    return np.asarray(main_stroke | (others & np.isin(components, strokes)))


def _labels_on_border(components: np.ndarray) -> np.ndarray:
    return np.union1d(components[[0, -1]], components[:, [0, -1]])


def _widened(box: Box, margin: int) -> Box:
    return tuple(slice(max(0, side.start - margin), side.stop + margin) for side in box)

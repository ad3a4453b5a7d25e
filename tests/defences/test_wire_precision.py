"""Rounding what is sent to fewer bits."""

import pytest
import torch

from shredder_core.defences.wire import round_to_precision

SENT = torch.tensor([[0.0, 0.1, 1e6], [2.0, 2.0, 2.0]])


def test_float16_clips_to_its_largest_value():
    assert round_to_precision(SENT, "float16")[0].tolist() == [0, pytest.approx(0.1, rel=1e-3), 65504]


def test_eight_bits_span_each_rows_own_range():
    assert round_to_precision(SENT, "8-bit").tolist() == [[0, 0, pytest.approx(1e6)], [2, 2, 2]]


def test_eight_bits_use_every_level_and_err_by_half_a_level_at_most():
    ramp = torch.linspace(-3, 5, 5000)[None]
    rounded = round_to_precision(ramp, "8-bit")
    assert len(rounded.unique()) == 256
    assert (rounded - ramp).abs().max() <= 8 / 255 / 2 + 1e-6

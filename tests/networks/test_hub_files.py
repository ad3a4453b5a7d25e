"""Reading how a model of transformers prepares its pictures."""

import numpy as np
import pytest
import tiny_hub_models as tiny
import torch
import transformers

from shredder_core.ml.batches import as_tensor
from shredder_core.networks.cutting import Normalise
from shredder_core.networks.hub_files import HubFiles
from shredder_core.scenarios.importing.picture_format import check_against_library


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"resample": 0},
        {"rescale_offset": True, "rescale_factor": 1 / 127.5},
        {"rescale_offset": True, "rescale_factor": 1 / 127.5, "include_top": False, "do_normalize": False},
        {"rescale_offset": True, "do_rescale": False},
        {"do_normalize": False},
        {"image_mean": 0.4, "image_std": 0.3},
    ],
)
def test_every_scale_and_shift_of_a_processor_is_folded_into_the_mean_and_deviation(tmp_path, settings):
    usual = {"size": {"height": 32, "width": 32}, "image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}
    processor = transformers.EfficientNetImageProcessor(**usual | settings)
    processor.save_pretrained(tmp_path)
    transformers.EfficientNetConfig().save_pretrained(tmp_path)
    files = HubFiles.open(str(tmp_path))
    check_against_library(files)
    picture = tiny.picture(7, size=(32, 32))
    preprocessing = files.picture_input.preprocessing
    ours = Normalise(preprocessing.mean, preprocessing.std)(as_tensor(np.array([picture]).transpose(0, 3, 1, 2)))
    torch.testing.assert_close(ours, processor(picture, return_tensors="pt")["pixel_values"], rtol=1e-5, atol=1e-4)

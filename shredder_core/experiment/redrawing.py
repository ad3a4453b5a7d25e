"""Redrawing any picture from each stage of an embedded network, with its recorded decoders. Nothing is written."""

from collections.abc import Callable, Iterable

import numpy as np
import torch

from shredder_core.audit import residual
from shredder_core.audit.attacker_network import AttackerNetwork
from shredder_core.data.input_reader import InputReader
from shredder_core.ml import similarity
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.randomness import seeded
from shredder_core.scenarios.embedded import EMBEDDED_SCENARIOS
from shredder_core.scenarios.recorded_decoders import weights_path
from shredder_core.scenarios.workload import EXAMPLE_ROWS, trace_network
from shredder_core.spec.input_format import InputFormat
from shredder_core.spec.query_trace import Prediction
from shredder_core.spec.redrawing import Redrawing, RedrawnCut
from shredder_core.spec.scenario import Cut, Scenario
from shredder_core.system.arrays import load_arrays_file
from shredder_core.system.pictures import data_uri


def load_decoder(scenario: Scenario, cut: Cut) -> AttackerNetwork:
    """Load the recorded decoder of one cut. Its weights are stored in half precision, and run in full."""
    weights = load_arrays_file(weights_path(scenario.name, cut.name))
    with seeded(0, "replaced weights"):
        decoder = residual.decoder(cut.shape, scenario.input_shape, residual.stored_width(weights))
    decoder.load(weights)
    return decoder


class Redrawer:
    """Sends pictures through a scenario's undefended network, and through the recorded decoders of these cuts."""

    def __init__(self, scenario: Scenario, cut_names: Iterable[str]) -> None:
        self._classes = scenario.public.classes
        self._reader = InputReader(InputFormat.of(scenario, "uint8", words=0))
        example = np.random.default_rng(0).random((EXAMPLE_ROWS, *scenario.input_shape), dtype=np.float32)
        self._network = trace_network(EMBEDDED_SCENARIOS[scenario.name].network(), example, scenario.preprocessing)
        cuts = [scenario.cut(name) for name in cut_names]
        self._stages = [(cut, self._network.at(cut).edge, load_decoder(scenario, cut)) for cut in cuts]

    def redraw_file(self, content: bytes) -> Redrawing:
        """Redraw a picture file of any size. Raises ShredderError if it cannot be read."""
        return self.redraw(self._reader.picture(content, "the upload"))

    @torch.no_grad()
    def redraw(self, picture: np.ndarray, encode: Callable[[np.ndarray], str] = data_uri) -> Redrawing:
        """Redraw one of the network's inputs. `encode` turns each picture into a data URI."""
        inputs = as_tensor(picture[None])
        cuts = []
        for cut, edge, decoder in self._stages:
            redrawn = decoder(edge(inputs)).numpy()
            (ssim,) = similarity.compare(inputs.numpy(), redrawn).ssim
            cuts.append(RedrawnCut(cut=cut.name, picture=encode(redrawn[0]), ssim=float(ssim)))
        probability, label = self._network.whole(inputs)[0].softmax(0).max(0)
        answer = Prediction(name=self._classes[int(label)], probability=float(probability))
        return Redrawing(input=encode(inputs[0].numpy()), cuts=cuts, answer=answer)

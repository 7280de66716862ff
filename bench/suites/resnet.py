"""The whole of ResNet-50 in bf16, against transformers' model in eager PyTorch, channels-last."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from anydnn import Stream
from anydnn.models.resnet import ResNet50

from ..case import Case, Setup, compare, peer_model, record_times
from ..cuda_graphs import peer_runner
from ..operand import Operand
from ..report import Result
from ..timing import Runner

# Each of some 150 steps rounds to 2**-9 in the peer, and the errors add as a random walk.
TOLERANCE = 2**-5


@dataclass(kw_only=True)
class Inference(Case):
    images: Operand
    _model: Any = field(init=False)
    _stream: Stream = field(init=False)
    _network: ResNet50 = field(init=False)

    def build(self, setup: Setup) -> None:
        self._model = _seeded_model()
        weights = {name: tensor.float().numpy() for name, tensor in self._model.state_dict().items()}
        self._stream = Stream(setup.stream.engine, profiling=setup.profile_layers)
        self._network = ResNet50(self._stream, weights, self.images.shape, "bf16")
        list(self._network.compile())

    def measure(self, setup: Setup, result: Result) -> None:
        network, device = self._network, setup.peer_device
        result.implementation = Counter(layer.primitive.implementation for layer in network.layers).most_common()[0][0]
        # Each image has its own contrast, or their logits would be too alike to show two that were mixed up.
        images = self.images.draw(device)
        images *= torch.linspace(0.5, 2, len(images), device=device).view(-1, 1, 1, 1)

        model = self._model.to(device, memory_format=torch.channels_last)
        wanted = model(images).logits
        runners = {"ours_us": Runner([network.run], self._stream.wait)}
        if setup.time_peer:
            runners["peer_us"] = peer_runner(
                lambda batch: model(batch).logits.softmax(1), [images], setup.rotation_bytes
            )

        # One pass moves gigabytes, so the images have left the cache before the next.
        network.images.write_bytes(self.images.stored_bytes(images))
        record_times(result, **runners)
        compare(result, [torch.from_numpy(network.logits.numpy())], [wanted.cpu()], TOLERANCE)
        if setup.profile_layers:
            self._print_layers()

    def _print_layers(self) -> None:
        self._stream.take_profile()
        self._network.run()
        times = self._stream.take_profile()
        for layer, seconds in zip(self._network.layers, times, strict=True):
            src, dst = (layer.arguments[name].desc.shape for name in ("src", "dst"))
            name = layer.name.removeprefix("resnet.").removeprefix("encoder.stages.").replace("layers.", "")
            shapes = f"{src[1]}>{dst[1]} {'x'.join(map(str, dst[2:]))}"
            print(f"  {name[:14]:<14} {shapes:<17} {layer.primitive.implementation:<22} {seconds * 1e6:9.1f}")
        print(f"  {'all layers':<55} {sum(times) * 1e6:9.1f}", flush=True)


def _seeded_model() -> Any:
    model = peer_model("ResNetForImageClassification", num_labels=1000)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.weight.uniform_(0.5, 1.0)
            module.running_var.uniform_(0.75, 1.25)
            module.bias.normal_(0.0, 0.05)
            module.running_mean.normal_(0.0, 0.05)
    return model.bfloat16()


def cases(tiny: bool) -> Iterator[Case]:
    batch, side = (2, 64) if tiny else (128, 224)
    yield Inference(group="inference", name="batch-128", images=Operand((batch, 3, side, side), "bf16", "acdb"))

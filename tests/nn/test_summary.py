"""`yolov1 summary`."""

import pytest
from support import LARGE
from torch import nn

from yolov1 import load_model
from yolov1.core.catalogue import CHECKPOINTS
from yolov1.core.layers import totals
from yolov1.explainer.layers import model_layers
from yolov1.nn.summary import summarise_layers


def test_the_papers_network_reads_like_figure_3():
    layers = model_layers("paper")
    assert layers[1].cells() == ["conv, leaky", "7×7", "2", "224×224×64", "9,472", f"{224 * 224 * 64 * 147:,}"]
    assert [layer.output for layer in layers if layer.kind == "max pool"] == [
        (112, 112, 64), (56, 56, 192), (28, 28, 512), (14, 14, 1024)
    ]  # fmt: skip
    kinds = [layer.kind.split(",")[0] for layer in layers]
    assert (kinds.count("conv"), kinds.count("dense")) == (24, 2)
    assert (layers[-1].output, totals(layers).parameters) == ((7, 7, 30), 271_703_550)


def test_the_command_prints_a_table_or_json(cli):
    lines = cli("summary", "fast").out.splitlines()
    assert lines[-1].split()[:3] == ["total", "7×7×30", "45,089,374"] and max(map(len, lines)) <= 80
    assert cli("summary", "fast", "--json").json[1]["name"] == "layers.0.0"
    assert "no such model" in cli("summary", "nothing").err


def test_any_module_is_summarised_and_left_as_it_was():
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution = nn.Sequential(nn.Conv2d(3, 6, 3, 2, 1, groups=3), nn.BatchNorm2d(6), nn.ReLU())

        def forward(self, x):
            tokens = self.convolution(x).flatten(2).mT[:, None]
            return nn.functional.scaled_dot_product_attention(tokens, tokens, tokens).view(1, 4, 4, 6)

    network = Attention()
    _, convolution, attention, _ = summarise_layers(network, 8)
    assert convolution.cells() == ["depthwise, BN, ReLU", "3×3", "2", "4×4×6", str(6 * 9 + 6 + 12), str(16 * 6 * 9)]
    assert attention.multiply_adds == 2 * 16 * 16 * 6
    assert network.training and network.convolution[1].num_batches_tracked == 0
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in network.modules())


@pytest.mark.parametrize("name", list(CHECKPOINTS))
def test_a_shipped_models_table_is_that_of_its_network(name):
    model = load_model(name := LARGE if name == "large" else name)
    layers = summarise_layers(model.network, model.spec.size)
    assert model_layers(name) == layers
    assert totals(layers).parameters == sum(parameter.numel() for parameter in model.parameters())

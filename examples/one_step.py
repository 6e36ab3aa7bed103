"""The paper in one step: build an image's target, run the network, print the five terms, and learn.

python examples/one_step.py [paper|fast|vgg16]
"""

import sys
from pathlib import Path

import torch

from yolov1.core.presets import PRESETS
from yolov1.media.images import read_image
from yolov1.nn.assign import Targets
from yolov1.nn.grid import encode
from yolov1.nn.losses import PaperLoss
from yolov1.nn.model import Model

torch.manual_seed(0)
spec = PRESETS[sys.argv[1] if len(sys.argv) > 1 else "fast"]
model = Model(spec).eval()  # random weights; no dropout, so that before and after compare
model.reset_output()

image = read_image(Path(__file__).with_name("cat.jpg")).stretched(spec.size)
pixels = torch.tensor(image).permute(2, 0, 1)[None].float()
targets = Targets.pad(boxes=[[[0.0, 0.0, 0.9, 1.0]]], labels=[[spec.names.index("cat")]])  # corners, as fractions

target = encode(targets, spec.grid, spec.boxes, len(spec.names))[0]
row, column = target[..., 4].nonzero()[0].tolist()
print(f"The target is {tuple(target.shape)}. The cat's centre is in row {row}, column {column}:")
print("  x, y, root w, root h, confidence =", [round(value, 3) for value in target[row, column, :5].tolist()])

optimiser = torch.optim.SGD(model.parameters(), lr=1e-5, momentum=0.9, weight_decay=0.0005)
for moment in ("before", "after"):
    terms = PaperLoss()(model.predict(pixels), targets)
    loss = torch.stack(list(terms.values())).sum()
    print(
        f"{moment:6} loss {loss.item():.3f} =", " + ".join(f"{name} {term.item():.3f}" for name, term in terms.items())
    )
    if moment == "before":
        loss.backward()
        optimiser.step()

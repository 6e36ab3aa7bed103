"""A loss of your own: the paper's five terms, and a sixth that rewards overlap directly.

yolov1 train DATA --preset classic --loss examples/custom_loss.py:with_overlap
"""

from torch import Tensor

from yolov1.nn.assign import Targets, assign_centres
from yolov1.nn.boxes import overlap
from yolov1.nn.grid import Prediction
from yolov1.nn.losses import PaperLoss


def with_overlap(prediction: Prediction, targets: Targets) -> dict[str, Tensor]:
    """Return scalar terms by name. Training adds them up, and logs each one."""
    images, side = prediction.grid.shape[:2]
    cells = assign_centres(targets, side)  # each cell's object; `cells.mask` says which cells have one
    _, giou = overlap(prediction.boxes, cells.boxes[..., None, :])
    miss = (1 - giou.amax(-1)) * cells.mask  # for the better of each cell's boxes
    return PaperLoss()(prediction, targets) | {"overlap": miss.sum() / images}

"""A constant-velocity Kalman filter for many boxes at once.

A box's centre x, centre y, width and height are four independent filters. All noise is in proportion to the box's size,
so the four share one 2×2 covariance, in units of that size, and no matrix needs inverting.
"""

import numpy as np

from yolov1.core.boxes import to_centre_size

STATE = np.dtype([("box", float, 4), ("velocity", float, 4), ("covariance", float, 3)])
"""`box` is centre x, centre y, width, height. `covariance` is of position, of position and velocity, of velocity."""

# Variances. The noise of a measurement is the unit; the others are for one frame.
_POSITION_NOISE = 1.0
_VELOCITY_NOISE = 1 / 64
_FIRST_COVARIANCE = (4.0, 0.0, 100 / 64)


def initiate(states: np.ndarray, boxes: np.ndarray) -> None:
    """Start the states of objects that are seen for the first time at these (n, 4) corners, in place."""
    states["box"], states["velocity"], states["covariance"] = to_centre_size(boxes), 0, _FIRST_COVARIANCE


def predict(states: np.ndarray, frames: int) -> None:
    """Move the states forward, in place."""
    states["box"] += frames * states["velocity"]
    transition = np.array([[1, 0, 0], [2 * frames, 1, 0], [frames**2, frames, 1]], float)
    noise = (frames * _POSITION_NOISE, 0, frames * _VELOCITY_NOISE)
    states["covariance"] = states["covariance"] @ transition + noise


def correct(states: np.ndarray, which: np.ndarray, boxes: np.ndarray) -> None:
    """Update the states at the indices `which` with their measured corners, in place."""
    covariance = states["covariance"][which]
    gain = covariance[:, :2] / (covariance[:, :1] + 1)
    residual = to_centre_size(boxes) - states["box"][which]
    states["box"][which] += gain[:, :1] * residual
    states["velocity"][which] += gain[:, 1:] * residual
    states["covariance"][which] = covariance - gain[:, [0, 0, 1]] * covariance[:, [0, 1, 1]]


def corners(states: np.ndarray) -> np.ndarray:
    """The states' boxes as (n, 4) corners."""
    centre, half = states["box"][:, :2], np.maximum(states["box"][:, 2:], 0) / 2
    return np.concatenate([centre - half, centre + half], 1)

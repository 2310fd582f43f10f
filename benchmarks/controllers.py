"""Policies written by hand."""

import numpy as np


def swing_up(cosine, sine, speed):
    """Pumps energy until the pendulum is near the top, and then holds it there."""
    energy = speed**2 / 2 + 15 * (cosine - 1)
    pump = np.where(abs(speed) < 0.01, 2, -2 * np.sign(speed) * np.tanh(energy / 2))
    return np.where(cosine > 0.85, -12 * np.arctan2(sine, cosine) - 2.5 * speed, pump).clip(-2, 2)

"""The recipe that the three calls follow, and the settings that they share."""

import torch

from reverie.dataset.aim import AimParams
from reverie.dataset.episodes import Episodes
from reverie.nets.device import DeviceName, prepare_device
from reverie.runtime.params import read_params
from reverie.runtime.settings import parse
from reverie.workspace.defaults import with_defaults
from reverie.workspace.links import SOURCE

AUTO = with_defaults(read_params(SOURCE / "presets/auto.yaml"))


def check_aim(
    episodes: Episodes, gamma: float | None, per: str, horizon: float | None
) -> AimParams:
    """A mistake shows now, before any long work."""
    fields = AimParams.model_fields
    given = {"gamma": gamma, "per": per, "horizon": horizon}
    asked = AimParams(
        **{key: parse(fields[key].rebuild_annotation(), x, key) for key, x in given.items()}
    )
    asked.aim(episodes)
    return asked


def check_device(name: DeviceName) -> torch.device:
    return prepare_device(parse(DeviceName, name, "device"))

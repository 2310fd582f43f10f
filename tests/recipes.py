"""`fit` and `evaluate`, with less work than the preset auto gives them."""

from copy import deepcopy

from reverie import api


def change_auto(patch, changes):
    """`patch` is a MonkeyPatch, and `changes` go by dotted key, as in `dvc exp run -S`."""
    auto = deepcopy(api.AUTO)
    for key, value in changes.items():
        *parents, name = key.split(".")
        section = auto
        for parent in parents:
            section = section[parent]
        assert name in section, key
        section[name] = value
    for key, section in auto.items():
        patch.setitem(api.AUTO, key, section)


def small(world_updates, updates, judges=4):
    return {
        "world_model.updates": 20,
        "world_model.simulator.worlds": 2,
        "world_model.simulator.judges": judges,
        "world_model.simulator.updates": world_updates,
        "train.updates_per_epoch": updates,
    }

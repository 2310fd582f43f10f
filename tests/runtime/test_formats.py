import numpy as np
import pytest

from reverie import ReverieError
from reverie.runtime.artifacts import Artifact, Stored


def doubled(stored):
    return Stored(stored.description, {"w": 2 * stored.arrays["w"]})


def incremented(stored):
    return Stored(stored.description, {"w": stored.arrays["w"] + 1})


MIGRATIONS = (doubled, incremented)


@pytest.mark.parametrize(("version", "expected"), [(1, 7), (2, 4), (3, 3)])
def test_a_file_passes_through_the_migrations_since_its_version(version, expected, tmp_path):
    Artifact("model", MIGRATIONS[: version - 1]).save(tmp_path, {"size": 1}, {"w": np.array([3])})
    description, arrays = Artifact("model", MIGRATIONS).load(tmp_path)
    assert (description, arrays["w"].item()) == ({"size": 1}, expected)


def test_one_format_moves_without_the_others(tmp_path):
    Artifact("moved", MIGRATIONS).save(tmp_path, {}, {"w": np.array([3])})
    Artifact("other").save(tmp_path, {}, {"w": np.array([3])})
    assert Artifact("other").load(tmp_path).arrays["w"].item() == 3
    with pytest.raises(ReverieError, match=r"moved .* has format 3.* Upgrade Reverie"):
        Artifact("moved").load(tmp_path)

import io
import json

import h5py
import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from reverie import ReverieError

# Two episodes of two steps, and what followed each. Every frame is one flat colour.
FRAMES = np.broadcast_to(np.uint8(np.arange(18).reshape(6, 1, 1, 3) * 10), (6, 32, 40, 3))
STEPS, ACTIONS, REWARDS, ENDS = [0, 1, 3, 4], [0, 1, 1, 0], [0.0, 1, 2, 3], [False, True] * 2
FLAT = {"observations": FRAMES[STEPS], "actions": ACTIONS, "rewards": REWARDS, "terminals": ENDS}


def npz(folder):
    np.savez(folder / "logs.npz", **FLAT, next_observations=FRAMES[np.add(STEPS, 1)])


def d4rl(folder):
    with h5py.File(folder / "logs.hdf5", "w") as file:
        file.update(FLAT | {"observations": FRAMES[STEPS].transpose(0, 3, 1, 2)})


def d3rlpy(folder):
    with h5py.File(folder / "logs.h5", "w") as file:
        file["num_episodes"] = 2
        for n in range(2):
            file.update({f"{k}_{n}": FLAT[k][2 * n : 2 * n + 2] for k in [*FLAT][:3]})
            file[f"terminated_{n}"] = True


def jpeg(frame):
    Image.fromarray(frame).save(file := io.BytesIO(), "JPEG", quality=100)
    return file.getvalue()


def minari(folder, store, pack):
    space = {"type": "Box", "dtype": "uint8", "shape": FRAMES.shape[1:]}
    (folder / "metadata.json").write_text(json.dumps({"observation_space": json.dumps(space)}))
    for n in range(2):
        steps = slice(2 * n, 2 * n + 2)
        columns = {"actions": ACTIONS[steps], "rewards": REWARDS[steps]}
        columns |= {"terminations": ENDS[steps], "truncations": [False] * 2}
        store(folder, n, [*map(pack, FRAMES[3 * n : 3 * n + 3])], columns)


def in_hdf5(folder, number, frames, columns):
    with h5py.File(folder / "main_data.hdf5", "a") as file:
        (group := file.create_group(f"episode_{number}")).update(columns)
        if isinstance(frames[0], bytes):
            stored = group.create_dataset("observations", 3, h5py.vlen_dtype(np.uint8))
            for row, frame in enumerate(frames):
                stored[row] = np.frombuffer(frame, np.uint8)
        else:
            group["observations"] = frames


def in_arrow(folder, number, frames, columns):
    table = pa.table({"observations": frames} | {k: [*x, x[0]] for k, x in columns.items()})
    (folder / str(number)).mkdir()
    with pa.ipc.new_file(folder / str(number) / "part-0.arrow", table.schema) as file:
        file.write(table)


FORMS = {
    "npz": npz,
    "d4rl": d4rl,
    "d3rlpy": d3rlpy,
    "minari": lambda folder: minari(folder, in_hdf5, np.array),
    "minari, jpeg": lambda folder: minari(folder, in_hdf5, jpeg),
    "minari, arrow": lambda folder: minari(folder, in_arrow, np.ravel),
    "minari, arrow, jpeg": lambda folder: minari(folder, in_arrow, jpeg),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_frames_with_their_channels_first(form, load, tmp_path):
    FORMS[form](tmp_path)
    episodes = load(tmp_path).episodes
    assert (episodes.spec.image, episodes.spec.features) == ((3, 32, 40), ())
    assert episodes.final_known.tolist() == [form not in ("d4rl", "d3rlpy")] * 2
    known = range(6) if episodes.final_known.all() else STEPS
    frames = FRAMES.transpose(0, 3, 1, 2).reshape(6, -1)[known].astype(int)
    assert_allclose(episodes.observation[known], frames, atol=3 * ("jpeg" in form))
    assert_array_equal(episodes.reward[STEPS], REWARDS)
    assert_array_equal(episodes.action[STEPS], ACTIONS)


def test_small_grids_are_features_unless_they_are_said_to_be_images(load, tmp_path):
    np.savez(file := tmp_path / "a.npz", **FLAT | {"observations": FRAMES[STEPS, :5, :5, 0]})
    assert len(load(file).episodes.spec.features) == 25
    assert load(file, images=True).episodes.spec.image == (1, 5, 5)


def test_other_columns_are_said_to_be_left_out_or_can_be_chosen(load, tmp_path):
    np.savez(file := tmp_path / "a.npz", **FLAT, speed=[0.5, 1, 2, 3])
    assert "speed" in load(file).report.left_out
    for settings in ({"ignore": "observations"}, {"columns": {"observation": "speed"}}):
        assert [each.name for each in load(file, **settings).episodes.spec.features] == ["speed"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([FLAT | {"depth": FRAMES[STEPS]}], "several columns of images: observations, depth"),
        ([FLAT, FLAT | {"observations": FRAMES[STEPS, :, :36]}], "one image, of 3 × 32 × 40"),
        ([{k: FLAT[k] for k in [*FLAT][:3]}], "nothing marks episodes"),
    ],
)
def test_what_is_ambiguous_is_refused(files, message, load, tmp_path):
    for number, arrays in enumerate(files):
        np.savez(tmp_path / f"{number}.npz", **arrays)
    with pytest.raises(ReverieError, match=message):
        load(tmp_path)

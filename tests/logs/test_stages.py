"""Several decisions in one row."""

import numpy as np
import pytest

from reverie.logs.formats.files import find_sources
from reverie.runtime.errors import ReverieError
from reverie.serving.reading import read_fresh

STAGES = [{"observation": "start", "action": "A1"}, {"observation": "midway", "action": "A2"}]
SETTINGS = {"stages": STAGES, "columns": {"reward": "Y - cost"}}
HEADER = "start,A1,midway,A2,Y,cost\n"
TRIAL = HEADER + "2,-1,3,1,9,1\n4,1,5,-1,7,2\n6,1,7,1,5,3\n"


def test_each_stage_is_a_step_that_sees_only_what_was_known(load, small_batches):
    imported = load(TRIAL + "8,1,9,-1,3,1\n" * 40, outcomes="cost", **SETTINGS)
    episodes, steps = imported.episodes, imported.episodes.steps()[:4]
    assert episodes.lengths.tolist() == [2] * 43
    assert episodes.terminated.all()
    np.testing.assert_array_equal(
        episodes.observation[steps], [[2, np.nan], [2, 3], [4, np.nan], [4, 5]]
    )
    assert [*map(episodes.spec.actions.label, episodes.action[steps])] == [-1, 1, 1, -1]
    assert episodes.reward[steps].tolist() == [0, 8, 0, 5]
    assert episodes.outcomes["cost"][steps].tolist() == [0, 1, 0, 2]
    assert episodes.legal is None
    assert len(load(TRIAL, **episodes.reading).episodes) == 3


def test_each_stage_keeps_to_its_own_actions(load):
    episodes = load(HEADER + "2,diet,3,1,9,1\n4,shake,5,2,7,2\n", **SETTINGS).episodes
    labels = np.array(episodes.spec.actions.labels)
    assert [labels[mask].tolist() for mask in episodes.legal[:2]] == [["diet", "shake"], ["1", "2"]]


def test_a_blank_stage_needs_a_meaning(load):
    text = TRIAL + "8,1,9,,3,1\n"
    with pytest.raises(ReverieError, match=r"row 5.*logs\.empty_action"):
        load(text, **SETTINGS)
    assert load(text, empty_action=0, **SETTINGS).episodes.lengths.tolist() == [2] * 4


def test_new_rows_wait_at_their_first_blank_stage(load, tmp_path):
    episodes = load(TRIAL, **SETTINGS).episodes
    (tmp_path / "new.csv").write_text(HEADER + "2,,,,,\n4,1,5,,,\n")
    fresh = read_fresh(find_sources(tmp_path / "new.csv"), episodes.reading, episodes.spec, False)
    assert fresh.waiting.all()
    assert fresh.episodes.lengths.tolist() == [0, 1]


def test_a_feature_between_numbered_actions_is_a_doubt(load):
    columns = {"action": ["A1", "A2"], "reward": "Y - cost"}
    (doubt,) = load(TRIAL, columns=columns).episodes.doubts
    assert "midway stands between the actions A1, A2" in doubt
    assert "logs.stages" in doubt
    assert load(TRIAL, columns=columns, known_before="midway").episodes.doubts == ()
    with pytest.raises(ReverieError, match=r"logs\.columns\.action cannot go with logs\.stages"):
        load(TRIAL, columns=columns, stages=STAGES)

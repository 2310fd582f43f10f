"""Which rows make an episode, and how it ended."""

import pytest

from reverie.dataset.spec import DiscreteActions, Spec
from reverie.runtime.errors import ReverieError
from tests.logs.tables import panel


def table(header, rows):
    return "\n".join([header, *rows.split()])


# A true end after one step, and a time-out after two.
MARKED = {
    "two flags": table("x,action,reward,terminated,truncated", "5,0,1,1,0 6,1,2,0,0 7,0,3,0,1"),
    "done": table("x,action,reward,done", "5,0,1,1 6,1,2,0 7,0,3,1"),
    "done and time-out": table("x,action,reward,done,timeout", "5,0,1,1,0 6,1,2,0,0 7,0,3,1,1"),
    "not terminal": table("x,action,reward,not_terminal", "5,0,1,0 6,1,2,1 7,0,3,0"),
    "start marks": table("x,action,reward,is_first", "5,0,1,1 6,1,2,1 7,0,3,0"),
    "step restarts": table("x,action,reward,step", "5,0,1,0 6,1,2,0 7,0,3,1"),
    "closing rows": table("x,action,reward", "5,0,1 9,, 6,1,2 7,0,3 9,,"),
    "flag, then closing row": table("x,action,reward,done", "5,0,1,1 9,,, 6,1,2,0 7,0,3,1 9,,,"),
    "empty next mask": table("x,action,reward,next_mask", "5,0,1,0|0 6,1,2,1|1 7,0,3,0|0"),
    "nothing": table("episode,x,action,reward", "0,5,0,1 1,6,1,2 1,7,0,3"),
}


@pytest.mark.parametrize("way", MARKED)
def test_the_time_limit_tells_time_outs_from_true_ends(way, load):
    episodes = load(MARKED[way], max_steps=2).episodes
    assert episodes.lengths.tolist() == [1, 2]
    assert episodes.terminated.tolist() == [True, False]
    assert episodes.returns().tolist() == [1, 5]
    assert episodes.spec.horizon == 2


def test_the_simulator_gives_the_time_limit(load):
    simulator = Spec(features=(), actions=DiscreteActions(labels=(0, 1)), horizon=2)
    assert load(MARKED["done"], simulator=simulator).episodes.terminated.tolist() == [True, False]


def test_a_terminated_flag_holds_at_the_time_limit(load):
    text = table("action,reward,terminated", "0,1,0 1,1,1")
    assert load(text, max_steps=2).episodes.terminated.tolist() == [True]


@pytest.mark.parametrize(
    "text",
    [MARKED["nothing"], MARKED["start marks"], table("action,reward,done", "0,1,0 1,1,1 " * 2)],
)
def test_ends_that_nothing_explains_need_a_setting(text, load):
    with pytest.raises(ReverieError, match=r"logs\.max_steps.*logs\.ends"):
        load(text)
    assert load(text, ends="terminal").episodes.terminated.all()
    assert not load(text, ends="timeout").episodes.terminated.any()


def test_an_episode_that_the_log_cuts_off_is_not_terminal(load):
    text = table("action,reward,done", "0,1,0 1,1,1 0,1,0")
    assert load(text, ends="terminal").episodes.terminated.tolist() == [True, False]


def test_steps_from_before_the_log_began_count_towards_the_limit(load):
    text = table("episode,step,action,reward", "1,2,0,1 2,0,1,1 3,0,1,1")
    assert load(text, max_steps=3).episodes.terminated.tolist() == [False, True, True]


def test_without_ids_or_marks_each_row_is_a_decision(load):
    imported = load(table("user_id,action,reward", "7,a,1 7,b,2 8,, 9,b,5 8,a,"))
    assert imported.episodes.ids.tolist() == [0, 1, 3]
    assert imported.episodes.terminated.all()
    assert imported.unused == {"no_action": 1, "no_reward": 1}


def test_single_decisions_with_a_blank_action_are_not_dropped(load):
    text = table("x,action,reward", "1,mail,5 2,,0 3,,0 4,,")
    with pytest.raises(ReverieError, match=r"column action.*logs\.empty_action"):
        load(text, empty_reward=0)
    assert load(text, empty_action="none", max_steps=1).episodes.returns().tolist() == [5, 0, 0]
    assert len(load(text, empty_action="none", empty_reward=0).episodes) == 4


def test_late_rewards_move_up_a_row(load):
    text = table("episode,x,action,reward,cost", "0,5,0,,0 0,6,1,1,8 0,7,0,2,9")
    with pytest.raises(ReverieError, match=r"row 2, column reward.*logs\.late_rewards"):
        load(text, ends="terminal")
    imported = load(text, ends="terminal", late_rewards=True, outcomes=["cost"])
    assert imported.episodes.reward.tolist() == [1, 2, 0]
    assert imported.episodes.outcomes["cost"].tolist() == [8, 9, 0]
    assert imported.episodes.observation[-1] == 7
    assert imported.unused == {"no_reward": 1}


def test_a_reward_on_a_closing_row_is_kept(load):
    imported = load(table("episode,action,reward", "0,0,0 0,1,1 0,,10"), ends="terminal")
    assert imported.episodes.reward.tolist() == [0, 11, 0]
    assert "logs.late_rewards" in imported.warnings[0]


def test_interleaved_episodes_keep_the_order_they_began_in(load):
    text = table("episode,step,action,reward", "z,0,0,1 a,0,1,2 z,1,0,3 a,1,1,4")
    episodes = load(text, ends="terminal").episodes
    assert episodes.ids.tolist() == ["z", "a"]
    assert episodes.reward.tolist() == [1, 3, 0, 2, 4, 0]


def test_an_id_that_goes_on_after_an_end_starts_a_new_episode(load):
    imported = load(table("customer_id,action,reward,terminated", "7,0,1,1 7,1,2,0 7,0,3,1"))
    assert imported.episodes.ids.tolist() == ["7", "7#2"]
    assert "goes on after terminated marks an end" in imported.warnings[0]


def test_a_flag_on_every_row_of_those_who_left_marks_no_end(load):
    logs = panel(40).rename(columns={"unit": "episode"}).drop(columns="n")
    text = logs.assign(done=logs.episode % 3 == 0).to_csv(index=False)
    with pytest.raises(ReverieError, match=r"it stays true.*logs\.ignore and set logs\.ends"):
        load(text)
    assert len(load(text, ignore="done", ends="terminal").episodes) == 40


def test_a_file_without_the_end_flag_is_refused(load, tmp_path):
    (tmp_path / "1.csv").write_text(table("episode,action,reward,terminated", "1,a,1,0 1,b,1,1"))
    (tmp_path / "2.csv").write_text(table("episode,action,reward", "2,a,1 2,b,1"))
    with pytest.raises(ReverieError, match=r"2\.csv has no column terminated"):
        load(tmp_path)
    assert load(tmp_path, ignore="terminated", ends="terminal").episodes.terminated.all()


def test_an_episode_longer_than_the_time_limit_is_refused(load):
    with pytest.raises(ReverieError, match=r"2 steps, more than the time limit of 1"):
        load(MARKED["nothing"], max_steps=1)
    assert len(load(MARKED["nothing"], max_steps=1, columns={"episode": ""}).episodes) == 3


def test_an_episode_under_way_when_the_logs_stop_has_not_ended(load):
    rows = "1,2024-01-01,a,1 1,2024-01-08,b,1 2,2024-01-08,a,1 2,2024-01-15,b,1"
    episodes = load(table("episode,date,action,reward", rows), max_steps=52).episodes
    assert episodes.terminated.tolist() == [True, False]


def test_gaps_come_from_steps_or_from_timestamps(load):
    text = table(
        "episode,step,date,action,reward",
        "0,0,2024-01-01,0,1 0,3,2024-01-15,1,1 0,4,2024-01-22,0,1",
    )
    assert load(text, ends="terminal").episodes.gap.tolist() == [3, 1, 1, 0]
    assert load(text, ends="terminal", time_unit="week").episodes.gap.tolist() == [2, 1, 1, 0]
    assert load(MARKED["step restarts"], ends="terminal").episodes.gap is None


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,0,0,1,0 0,1,0,1,0 0,0,1,1,0", "row 4, column step: duplicate step 0 .* row 2"),
        ("0,0,0,1,1 0,1,0,1,0", "row 2, column done: the episode ends here"),
        ("0,0,0,1,0 0,1,,1,0 0,2,0,1,1", "row 3, column action: the action is empty"),
        ("0,0,0,1,0 0,1,0,,0 0,2,0,1,1", "row 3, column reward: the value is empty"),
        ("0,0,0,1,0 0,,0,1,1", "row 3, column step: the step is empty"),
    ],
)
def test_a_broken_episode_is_named_by_row(rows, message, load):
    with pytest.raises(ReverieError, match=message):
        load(table("episode,step,action,reward,done", rows), ends="terminal")


def test_an_unrecognised_id_is_asked_for(load):
    text = table("shop,step,action,reward", "a,0,0,1 b,0,1,1 a,1,0,1 b,1,1,1")
    with pytest.raises(ReverieError, match=r"row 5, column step.*logs\.columns\.episode"):
        load(text, ends="timeout")
    assert load(text, ends="timeout", columns={"episode": "shop"}).episodes.lengths.tolist() == [
        2,
        2,
    ]


def test_a_last_row_that_pays_is_a_step_or_a_final_observation_as_stated(load):
    text = table("action,reward,is_last", "0,1,0 1,2,1")
    with pytest.raises(ReverieError, match=r"logs\.columns\.done: is_last.*closing: is_last"):
        load(text, ends="terminal")
    assert load(text, ends="terminal", columns={"done": "is_last"}).episodes.returns() == 3
    imported = load(text, ends="terminal", columns={"closing": "is_last"})
    assert (imported.episodes.returns(), imported.unused) == (1, {"closing_row": 1})


def test_shuffled_steps_that_share_a_time_are_a_doubt(load):
    text = table("episode,date,action,reward", "0,2024-01-02,0,1 0,2024-01-01,1,1 0,2024-01-02,1,1")
    assert "share their time" in load(text, ends="terminal").episodes.doubts[0]

"""Times from more than one system."""

import pandas as pd
import pytest

from reverie.runtime.errors import ReverieError


def steps(times):
    """One episode, whose rewards count the rows."""
    table = pd.DataFrame({"timestamp": times, "episode": "a", "action": 0})
    return table.assign(reward=range(len(table)))


def hours(imported):
    episodes = imported.episodes
    assert episodes.reward[:-1].tolist() == list(range(episodes.transitions))
    return episodes.gap[:-2].tolist()


SETTINGS = {"ends": "terminal", "time_unit": "hour"}


@pytest.mark.parametrize(
    "times",
    [
        ["2025-03-01T09:00:00-08:00", "2025-03-01T11:00:00", "2025-03-01T22:00:00Z"],
        ["03/13/2025 7:00 PM -0700", "03/13/2025 9:00 PM", "03/14/2025 7:00 AM UTC"],
        ["11/07/21 12:00 AM PDT", "11/07/21 01:00 AM PST", "11/07/21 04:00 AM PST"],
    ],
)
def test_times_that_do_not_all_give_their_offset_need_the_zone(times, load):
    text = steps(times).to_csv(index=False)
    with pytest.raises(ReverieError, match=r"column timestamp.*logs\.timezone"):
        load(text, **SETTINGS)
    form = "%m/%d/%y %I:%M %p %Z" if "PDT" in times[0] else None
    assert hours(load(text, timezone="America/Los_Angeles", date_format=form, **SETTINGS)) == [2, 3]


def test_letters_of_another_zone_are_refused(load):
    text = steps(["2021-10-25 13:00 CDT", "2021-10-25 14:00 CDT"]).to_csv(index=False)
    with pytest.raises(ReverieError, match="in Europe/Oslo"):
        load(text, timezone="Europe/Oslo", **SETTINGS)


def test_files_that_differ_in_having_a_zone_need_it(load, tmp_path):
    table = steps(pd.to_datetime(["2025-06-01 09:00", "2025-06-01 11:00", "2025-06-01 12:00"]))
    table[:2].to_parquet(tmp_path / "1.parquet")
    later = table.assign(timestamp=table.timestamp.dt.tz_localize("UTC"))
    later[2:].to_parquet(tmp_path / "2.parquet")
    with pytest.raises(ReverieError, match=r"1\.parquet, row 1.*logs\.timezone"):
        load(tmp_path, **SETTINGS)
    assert hours(load(tmp_path, timezone="Europe/Oslo", **SETTINGS)) == [2, 3]


def test_seconds_and_thousandths_may_share_a_column(load):
    times = [1_700_000_000, 1_700_007_200_000, 1_700_018_000]
    assert hours(load(steps(times).to_csv(index=False), **SETTINGS)) == [2, 3]

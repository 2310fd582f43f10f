"""Workbooks, and the rows of totals that people put under a table."""

from datetime import time

import numpy as np
import openpyxl
import pandas as pd
import pytest

from reverie.runtime.errors import ReverieError
from tests.logs.tables import decisions, panel
from tests.logs.test_exports import TABLE, assert_is_the_table


def workbook(file, **sheets):
    with pd.ExcelWriter(file) as book:
        for title, table in sheets.items():
            table.to_excel(book, sheet_name=title, index=False, startrow=2, startcol=1)
    return file


def edited(file, change):
    book = openpyxl.load_workbook(file)
    change(book.worksheets[0])
    book.save(file)
    return file


def test_the_one_sheet_of_logs_is_found(load, tmp_path):
    notes, summary = pd.DataFrame({"About": ["May"]}), TABLE.groupby("action").reward.mean()
    file = workbook(tmp_path / "a.xlsx", Notes=notes, Summary=summary.reset_index(), May=TABLE)
    imported = load(file, ends="terminal")
    assert_is_the_table(imported)
    assert any(line.endswith("sheet Notes is not read.") for line in imported.lines())


def test_a_second_sheet_is_read_only_when_asked_for(load, tmp_path):
    file = workbook(tmp_path / "a.xlsx", June=TABLE[40:], May=TABLE[:40], Old=TABLE)
    with pytest.raises(ReverieError, match=r"June, May, Old\. Set logs\.sheets"):
        load(file, ends="terminal")
    assert_is_the_table(load(file, ends="terminal", sheets=["May", "June"]))
    with pytest.raises(ReverieError, match=r"logs\.sheets names Juni.*June"):
        load(file, sheets="Juni")


def test_a_sheet_that_lacks_a_column_is_not_passed_over(load, tmp_path):
    file = workbook(tmp_path / "a.xlsx", May=TABLE[:40], June=TABLE[40:].drop(columns="step"))
    with pytest.raises(ReverieError, match=r"May, June\. Set logs\.sheets"):
        load(file, ends="terminal")


def test_a_merged_cell_fills_its_rows_unless_it_is_a_reward(load, tmp_path):
    TABLE.set_index(["episode", "step"]).to_excel(file := tmp_path / "a.xlsx")
    assert_is_the_table(load(file, ends="terminal"))
    with pytest.raises(ReverieError, match="column reward: a merged cell"):
        load(edited(file, lambda sheet: sheet.merge_cells("F2:F3")), ends="terminal")


def test_numbers_typed_as_text_have_their_own_decimal_mark(load, tmp_path):
    table = pd.DataFrame({"stock": ["1.500", "2.250"], "action": [0, 1], "reward": [1.125, 2.5]})
    file = workbook(tmp_path / "a.xlsx", May=table)
    with pytest.raises(ReverieError, match=r"row 4, column B: 1\.500 .* logs\.decimal"):
        load(file)
    shown = workbook(tmp_path / "b.xlsx", May=table.assign(price=["0,5", "1,250"]))
    for episodes in (load(file, decimal=",").episodes, load(shown).episodes):
        assert episodes.observation[episodes.steps(), 0].tolist() == [1500, 2250]
        assert episodes.returns().tolist() == [1.125, 2.5]


def test_an_old_workbook_is_refused_by_name(load):
    with pytest.raises(ReverieError, match=r"old \.xls workbook"):
        load(bytes.fromhex("d0cf11e0a1b11ae1"), "logs.xls")


@pytest.mark.parametrize("shown", ["[h]:mm:ss", "h:mm", "mm:ss.0"])
def test_a_duration_is_a_number_of_seconds(shown, load, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["waited", "action", "reward"])
    for hours in (0.5, 30):
        book.active.append([hours / 24, time(9, 30), 1])
        book.active.cell(book.active.max_row, 1).number_format = shown
    book.save(tmp_path / "a.xlsx")
    episodes = load(tmp_path, max_steps=1).episodes
    assert episodes.observation[episodes.steps(), 0].tolist() == [1800, 108_000]
    assert episodes.spec.actions.labels == ("09:30:00",)


@pytest.mark.parametrize(
    ("value", "message"),
    [("#DIV/0!", "row 7, column reward: '#DIV/0!'"), ("=1+1", "never calculated")],
)
def test_a_formula_without_a_value_is_refused(value, message, load, tmp_path):
    file = workbook(tmp_path / "a.xlsx", May=TABLE)
    with pytest.raises(ReverieError, match=f"sheet May.*{message}"):
        load(edited(file, lambda sheet: sheet.cell(7, 7, value)), ends="terminal")


SALES = decisions(60).assign(store=["north"] * 30 + ["south"] * 30)


def summary(label, rows=SALES, how="sum"):
    return rows.drop(columns="store").agg([how]).assign(store=label)


SUMMED = {
    "total": [SALES, summary("Total")],
    "no label": [SALES, summary(None)],
    "only the reward": [SALES, summary(None)[["reward"]]],
    "on top": [summary("Grand Total"), SALES],
    "and an average": [SALES, summary("Summe:"), summary("Average", how="mean")],
    "subtotals": [
        *(
            x
            for name, rows in SALES.groupby("store")
            for x in (rows, summary(f"{name} Total", rows))
        ),
        summary("Grand Total"),
    ],
}


@pytest.mark.parametrize("way", SUMMED)
def test_a_row_of_totals_is_no_decision(way, load):
    imported = load(pd.concat(SUMMED[way]).to_csv(index=False), max_steps=1, empty_action=0)
    np.testing.assert_allclose(imported.episodes.returns(), SALES.reward)
    assert any("totals are not read" in line for line in imported.lines())


def test_totals_are_found_in_a_workbook_and_across_blocks(load, tmp_path, monkeypatch):
    monkeypatch.setattr("reverie.logs.formats.batch.BATCH_BYTES", 900)
    table = pd.concat(SUMMED["total"])
    for logs in (workbook(tmp_path / "a.xlsx", May=table), table.to_csv(sep=";", decimal=",")):
        np.testing.assert_allclose(load(logs, max_steps=1).episodes.returns(), SALES.reward)


def test_a_summary_that_does_not_add_up_is_refused(load):
    text = pd.concat([SALES, summary("Total", SALES[:40])]).to_csv(index=False)
    with pytest.raises(ReverieError, match=r"row 62, column store: .* logs\.categorical"):
        load(text, max_steps=1)
    assert len(load(text, max_steps=1, categorical="store").episodes) == 61


def test_steps_that_resemble_totals_are_kept(load):
    brands = np.random.default_rng(0).choice(["Total", "Shell", "average"], 60)
    for table in (SALES.assign(store=brands, reward=1), SALES.assign(store=["a"] * 59 + ["Total"])):
        assert len(load(table.to_csv(index=False), max_steps=1).episodes) == 60
    bonus = (
        panel(1).reindex(range(21)).assign(unit=0, n=range(21), action=1, reward=[1] * 20 + [20])
    )
    assert load(bonus.to_csv(index=False), ends="terminal").episodes.reward.sum() == 40

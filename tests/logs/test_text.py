"""Text files as people and spreadsheets save them."""

import json
import re

import numpy as np
import pytest

from reverie.runtime.errors import ReverieError

CLEAN = """\
episode,date,stock,price,city,promo,action,reward,terminated
1,2024-01-14,1500,2.25,Köln,false,wait,-2.25,true
1,2024-01-13,12,1234.5,Zürich,true,order,1.5,false
2,2024-02-03,7,3.125,Köln,false,wait,0.5,false
2,2024-02-04,,4.5,St Ives,true,none,1250.75,true
"""
HEADER, BODY = CLEAN.split("\n", 1)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def dated(form):
    return re.sub(r"(\d{4})-(\d\d)-(\d\d)", form, CLEAN)


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "thousands points": EUROPEAN.replace("1500", "1.500").replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1500", "1\u00a0500"),
    "thousands commas": CLEAN.replace("1500", '"1,500"').replace("1234.5", '"$1,234.50"'),
    "accountants' minus": CLEAN.replace("-2.25", "(2.25)"),
    "typographic minus": CLEAN.replace("-2.25", "−2.25"),
    "missing marker": CLEAN.replace(",,", ",#N/A,"),
    "bom": CLEAN.encode("utf-8-sig"),
    "separate accents": CLEAN.replace("ö", "o\u0308", 1),
    "windows line ends": CLEAN.replace("\n", "\r\n").encode(),
    "old mac line ends": CLEAN.replace("\n", "\r").encode(),
    "no last line end": CLEAN.rstrip(),
    "header case and spaces": HEADER.upper().replace(",", " , ") + "\n" + BODY,
    "title": f"Orders, January\nDate,2024-03-01\n\n{CLEAN}",
    "padded title": f"Orders,,,,,,,,\n,,,,,,,,\n{CLEAN}",
    "separator hint": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("true\n", "true\n\n,,,,,,,,\n"),
    "row of spaces": CLEAN.replace("true\n", "true\n   \n").encode(),
    "joined files": CLEAN.replace("\n2,", f"\n{HEADER}\n2,", 1),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator in the header": f"{HEADER},\n{BODY}",
    "a fence": f"```csv\n{CLEAN}```\n",
    "spaces and quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace(",", ", "),
    "TRUE": CLEAN.replace("true", "TRUE").replace("false", "FALSE"),
    "yes": CLEAN.replace("true", "Yes").replace("false", "no"),
    "1": CLEAN.replace("true", "1").replace("false", "0"),
    "ids with a point": CLEAN.replace("\n1,", "\n1.0,", 1),
    "day first": dated(r"\3/\2/\1"),
    "month first": dated(r"\2/\3/\1 9:30 PM"),
    "time zone": dated(r"\1-\2-\3T08:00:00+01:00"),
}


def contents(imported):
    episodes = imported.episodes
    features = [(f.name.lower(), f.kind, f.levels) for f in episodes.spec.features]
    columns = ("ids", "terminated", "observation", "action", "reward")
    return features, episodes.spec.actions.labels, [getattr(episodes, name) for name in columns]


def test_the_clean_file_means_what_it_says(load):
    features, labels, (ids, _, observation, action, reward) = contents(load(CLEAN))
    assert [kind for _, kind, _ in features] == ["numeric", "numeric", "categorical", "boolean"]
    assert features[2][2] == ("Köln", "St Ives", "Zürich")
    assert labels == ("none", "order", "wait")
    assert ids.tolist() == [1, 2]
    assert observation[0].tolist() == [12, 1234.5, 2, 1]
    assert np.isnan(observation[4, 0])
    assert action.tolist() == [1, 2, 0, 2, 0, 0]
    assert reward.tolist() == [1.5, -2.25, 0, 0.5, 1250.75, 0]


@pytest.mark.parametrize("way", SAVED)
def test_a_csv_saved_another_way_gives_the_same_table(way, load):
    np.testing.assert_equal(contents(load(SAVED[way])), contents(load(CLEAN)))


RECORDS = [dict(zip(HEADER.split(","), row.split(","), strict=True)) for row in BODY.splitlines()]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        LINES.replace('"1500"', "1500").replace('"true"', "true", 1).replace('"1"', "1.0", 1),
        LINES.replace('"stock": "", ', ""),
        LINES.replace('""', "NaN"),
        ("// exported\n" + LINES.replace("\n", "\r\n\r\n")).encode(),
        json.dumps(RECORDS, indent=1),
        json.dumps(RECORDS).encode("utf-8-sig"),
    ],
    ids=["all text", "mixed types", "missing key", "NaN", "comment", "indented", "array"],
)
def test_json_gives_the_same_table(text, load, small_batches):
    np.testing.assert_equal(contents(load(text, "logs.json")), contents(load(CLEAN)))


@pytest.mark.parametrize("encoding", ["cp1251", "utf-16", "utf-16-be"])
def test_another_encoding_is_refused_until_it_is_named(encoding, load):
    text = "city,action,reward\nМосква,0,1\nКиїв,1,1\n".encode(encoding)
    with pytest.raises(ReverieError, match=r"logs\.csv is not UTF-8 .*logs\.encoding.*cp1252"):
        load(text)
    assert load(text, encoding=encoding).episodes.spec.features[0].levels == ("Київ", "Москва")


def test_one_stray_byte_is_shown_and_garbles_nothing(load):
    with pytest.raises(ReverieError, match=r"near b.*St\\xa0Ives"):
        load(CLEAN.encode().replace(b"St Ives", b"St\xa0Ives"))


def test_an_encoding_that_does_not_exist_is_refused(load):
    with pytest.raises(ValueError, match="must name an encoding"):
        load(CLEAN, encoding="ansi-ish")


def test_an_array_that_is_cut_between_records_is_refused(load):
    with pytest.raises(ReverieError, match="cut short"):
        load(json.dumps(RECORDS)[:-1], "logs.json")


def test_a_value_may_span_lines_and_blocks(load, small_batches):
    episodes = load("action,reward,note\n" + '0,1,"a, ""b""\nc"\n1,2,d\n' * 60).episodes
    assert (len(episodes), episodes.spec.features[0].levels) == (120, ('a, "b"\nc', "d"))


@pytest.mark.parametrize("later", ["e", '"e'])
def test_a_stray_quote_does_not_swallow_the_rows_after_it(later, load):
    with pytest.raises(ReverieError, match="row 3: a quote is never closed"):
        load(f'action,reward,note\n0,1,a\n1,2,"b\n0,3,c\n1,4,{later}\n0,5,f\n')


def test_ids_too_long_for_a_float_stay_apart(load):
    rows = [f'{{"episode": {10**25 + i}, "action": {i}, "reward": 1}}\n' for i in range(2)]
    assert load("".join(rows)).episodes.ids.tolist() == [str(10**25), str(10**25 + 1)]


def test_an_inch_mark_is_not_a_quote(load):
    episodes = load('item,action,reward\n5" nail,0,1\nscrew,1,2\n').episodes
    assert episodes.spec.features[0].levels == ('5" nail', "screw")


def test_a_number_that_reads_two_ways_needs_the_setting(load):
    text = "price;action;reward\n1.500;0;1\n2.250;1;2\n"
    with pytest.raises(ReverieError, match=r"row 2, column price: 1\.500 .* logs\.decimal"):
        load(text)
    assert load(text, decimal=",").episodes.observation[0] == 1500
    assert load(text, decimal=".").episodes.observation[0] == 1.5


def test_a_date_that_reads_two_ways_needs_the_setting(load):
    text = "date,action,reward\n01/02/2024,0,1\n02/01/2024,1,2\n"
    with pytest.raises(ReverieError, match=r"row 2, column date: .* logs\.date_format"):
        load(text)
    assert load(text, date_format="%d/%m/%Y").episodes.returns().tolist() == [2, 1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.5", "inf", "row 4, column reward: inf is infinite"),
        ("3.125", "1e39", "row 4, column price: .* too large"),
        ("3.125", "#DIV/0!", "row 4, column price: '#DIV/0!' is not a number"),
        ("0.5,false", "0.5,maybe", "row 4, column terminated: 'maybe'"),
        ("\n2,", "\n,", "row 4, column episode: the episode id is empty"),
        ("2024-02-03", "soon", "row 4, column date: 'soon' is not a date"),
        (",none,1250.75,true\n", ",no", "row 5: it has 7 values .* cut short"),
        ("St Ives", "St, Ives", "row 5: it has 10 values"),
        ("St Ives", '"St Ives', "row 5: a quote is never closed"),
        ("promo", "price", "two columns called price"),
        (BODY, "", "has no rows of data"),
    ],
)
def test_a_fault_is_named_by_file_row_and_column(old, new, message, load):
    with pytest.raises(ReverieError, match=rf"logs\.csv.*{message}"):
        load(CLEAN.replace(old, new))


def test_rows_are_numbered_as_an_editor_shows_them(load, small_batches):
    with pytest.raises(ReverieError, match="row 204, column reward"):
        load("Title\n\nx,action,reward\n" + "1.5,0,1\n\n" * 100 + "1.5,0,oops\n")
    with pytest.raises(ReverieError, match="row 201, column reward"):
        load('{"action": 0, "reward": 1}\n\n' * 100 + '{"action": 0, "reward": Infinity}\n')


@pytest.mark.parametrize(
    ("limit", "text"),
    [
        ("LINE_BYTES", "action,reward\n" + "9" * 2000),
        ("FEATURES", "a1,a2,a3,a4,action,reward\n1,2,3,4,0,0\n"),
        ("FEATURES", '{"obs": [1, 2, 3, 4], "action": 0, "reward": 0}'),
        ("ACTIONS", "action,reward\na,0\nb,0\nc,0\nd,0\n"),
        ("ACTIONS", "action,reward\n1,0\n2,0\n3,0\n4,0\n"),
    ],
    ids=["line", "columns", "list", "names", "numbers"],
)
def test_past_a_limit_the_logs_are_refused(limit, text, load, small_batches, monkeypatch):
    monkeypatch.setattr(f"reverie.logs.limits.{limit}", 1000 if limit == "LINE_BYTES" else 3)
    with pytest.raises(ReverieError, match="limit"):
        load(text)

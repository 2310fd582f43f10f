from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from reverie.dataset.rows import RowReader
from reverie.dataset.spec import DiscreteActions, Feature, Spec
from reverie.runtime.errors import ReverieError


def spec(*features, **more):
    return Spec(features=features, actions=DiscreteActions(labels=(0, 1)), **more)


def at(*path, **details):
    return Feature(name=".".join(map(str, path)), path=path, **details)


SHOP = spec(
    at("unit_price"),
    at("promo", kind="boolean"),
    at("store", kind="categorical", levels=(3, "Köln")),
)
ROW = {"unit_price": 1234.5, "promo": True, "store": 3}


@pytest.mark.parametrize(
    "row",
    [
        ROW | {"reward": "not a feature"},
        {"Unit Price ": "1.234,5", "PROMO": "yes", "Store": " 3"},
        {"unit_price": "$1,234.50", "promo": "TRUE", "store": "3.0"},
        {"unit_price": Decimal("1234.5"), "promo": np.True_, "store": np.float32(3)},
        pd.Series(ROW),
        pd.DataFrame([ROW]),
        next(pd.DataFrame([ROW]).itertuples()),
        pd.DataFrame([ROW]).to_records()[0],
        [1234.5, 1, "3"],
        np.array([1234.5, 1, 3]),
    ],
)
def test_a_row_reads_the_same_however_it_is_spelled(row):
    assert RowReader(SHOP)(row).tolist() == [1234.5, 1, 0]


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, "", "N/A", "null"])
def test_a_missing_value_is_nan(missing):
    assert np.isnan(RowReader(SHOP)(dict.fromkeys(ROW, missing))).all()


def test_an_unseen_level_joins_the_rare_ones():
    assert RowReader(SHOP)(ROW | {"store": "Oslo"})[2] == 2
    assert RowReader(SHOP)(ROW | {"store": "Ko\u0308ln"})[2] == 1


def test_a_level_that_a_release_stored_with_a_rounding_error_is_still_known():
    levels = 9.949999809265137, 19.990000000000002
    read = RowReader(spec(at("price", kind="categorical", levels=levels)))
    assert [read([price])[0] for price in (9.95, 19.99, *levels)] == [0, 1, 0, 1]


def test_the_logs_decimal_mark_settles_what_reads_two_ways():
    assert RowReader(spec(at("x"), decimal=","))({"x": "1.500"}) == 1500
    assert RowReader(spec(at("x"), decimal="."))({"x": "1.500"}) == 1.5
    with pytest.raises(ReverieError, match="fraction or thousands"):
        RowReader(spec(at("x")))({"x": "1,500"})


@pytest.mark.parametrize(
    "value",
    [[1, -2], np.array([1, -2]), "[1, -2]", "[ 1. -2.]", "(1, -2)", "array([1., -2.], dtype=int8)"],
)
def test_a_list_may_be_in_a_string(value):
    assert RowReader(spec(at("obs", 0), at("obs", 1)))({"obs": value}).tolist() == [1, -2]


@pytest.mark.parametrize(
    "row",
    [
        {"state": {"1": 6, "0": 5}},
        {"state": "{0: 5, 1: 6}"},
        {"state": [("0", 5), ("1", 6)]},
        {"state.0": 5, "state.1": 6},
        {0: 5, 1: 6},
    ],
)
def test_a_map_may_be_nested_printed_flattened_or_bare(row):
    assert RowReader(spec(at("state", "0"), at("state", "1")))(row).tolist() == [5, 6]


def test_a_matrix_is_reached_by_flat_or_nested_indices():
    row = {"grid": np.array([[1, 2], [3, 4]])}
    assert RowReader(spec(at("grid", 2), at("grid", 1, 1)))(row).tolist() == [3, 4]


def test_a_key_may_be_absent_only_if_the_logs_ever_lacked_it():
    assert np.isnan(RowReader(spec(at("x", optional=True)))({}))
    with pytest.raises(ReverieError, match="has no x"):
        RowReader(spec(at("x")))({})


def test_a_float_array_is_copied_and_may_be_the_full_observation():
    read = RowReader(spec(at(0), at(1), at(2)).observing([0, 2]))
    seen = np.array([1, 3], np.float32)
    assert not np.shares_memory(read(seen), seen)
    assert read(np.array([1.0, 2.0, 3.0])).tolist() == [1, 3]


@pytest.mark.parametrize("observation", [None, {}, [], {"other": 1}])
def test_without_features_any_observation_is_empty(observation):
    assert RowReader(spec())(observation).shape == (0,)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (ROW | {"unit_price": "cheap"}, "unit_price is 'cheap', which is not a number"),
        (ROW | {"unit_price": np.inf}, "unit_price is infinite"),
        (ROW | {"store": [1, 2]}, "store is .* single value"),
        ([1, 2], "has 2 values, but the policy was trained on 3"),
    ],
)
def test_a_bad_row_names_the_feature(row, message):
    with pytest.raises(ReverieError, match=message):
        RowReader(SHOP)(row)

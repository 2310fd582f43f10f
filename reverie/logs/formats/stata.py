"""Stata's .dta files."""

from collections.abc import Iterator

import pyarrow as pa

from reverie.logs.formats.batch import Origin, RowBatch
from reverie.logs.formats.files import Source
from reverie.logs.names import fits, role_of
from reverie.logs.params import LogsParams


def read_stata(source: Source, params: LogsParams) -> Iterator[RowBatch]:
    """A feature or an action whose every value has a label is a category of those labels."""
    import pandas as pd

    with source.on_disk() as path, pd.read_stata(path, iterator=True) as reader:
        frame = reader.read(convert_categoricals=False)
        sets = reader.value_labels()  # By their own names. Only `_lbllist` says whose each is.
        labels = dict(zip(frame, (sets.get(name, {}) for name in reader._lbllist), strict=True))
    for name, named in labels.items():
        nominal = role_of(name, params) in (None, "action") and not fits(params.numeric, name)
        if named and nominal and frame[name].dropna().isin(named).all():
            frame[name] = frame[name].map(named).astype("category")
    table = pa.Table.from_pandas(frame, preserve_index=False)
    yield RowBatch.of(table, Origin(source.name, range(1, len(table) + 1)))

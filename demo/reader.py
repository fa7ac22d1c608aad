"""Reads a user's file into features and labels, and says what it leaves out or interprets."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from reader_columns import Spelling, decimal_mark, typed
from reader_files import BadData, find_column, read_table

FEWEST_ROWS = 10


def load(
    path: Path,
    label: str | None,
    *,
    text: Iterable[str] = (),
    decimal: str | None = None,
    dates: str | None = None,
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the features and the labels, indexed by their rows' numbers in the file.

    `text` names columns to take as categories, whatever they look like. `decimal` ("." or ",") and
    `dates` ("dmy" or "mdy") settle what the file leaves open.
    """
    table, separator = read_table(path, label or "")
    label = find_column(table.columns, label or "")
    as_text = {find_column(table.columns, name) for name in text}
    spelling = Spelling(decimal or decimal_mark(table, separator), dates)

    labels = typed(table.pop(label), spelling, label in as_text).dropna()
    if (unlabelled := table.index.difference(labels.index)).size:
        print(
            f"Leaving out {len(unlabelled):,} rows that have no label. The first is row "
            f"{unlabelled[0]}."
        )
    too_little = f"Training needs {FEWEST_ROWS} labelled rows and a column besides the label."
    if len(labels) < FEWEST_ROWS:
        raise BadData(too_little)

    features = {}
    for name, cells in table.loc[labels.index].items():
        column = typed(cells, spelling, name in as_text)
        if column.isna().all():
            print(f"Leaving out the column '{name}', which is empty.")
        else:
            features[name] = column
    if not features:
        raise BadData(too_little)
    return pd.DataFrame(features), labels

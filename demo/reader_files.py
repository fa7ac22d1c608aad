"""Finds the table in a CSV or Parquet file. Each row keeps its number, for the messages."""

import csv
import io
import itertools
import re
import statistics
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
from pandas.io.common import get_handle

SEPARATORS = "\t;|, "  # Those that are least likely to be part of a name come first.
ROWS_SEARCHED_FOR_HEADER = 100
TOTALS = r"(?i)(grand |sub)?totals?:?|sum:?"


class BadData(Exception):
    """The message says what is wrong with the file, and what to do."""


def same_name(one: str, other: str) -> bool:
    return one.casefold().split() == other.casefold().split()


def find_column(names: Iterable[str], wanted: str) -> str:
    """Return the file's spelling of a column's name, which may be in another letter case."""
    names = list(names)
    matches = [wanted] if wanted in names else [name for name in names if same_name(name, wanted)]
    if len(matches) > 1:
        raise BadData(f"'{wanted}' could be any of the columns {matches}. Spell it exactly.")
    if not matches:
        problem = f"It has no column '{wanted}'." if wanted else "Name the label column."
        raise BadData(f"{problem} Its header names these: {', '.join(map(repr, names))}.")
    return matches[0]


def _first_rows(text: str, separator: str) -> list[list[str]]:
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return list(itertools.islice(rows, ROWS_SEARCHED_FOR_HEADER))


def _count_filled(rows: list[list[str]]) -> list[int]:
    return [sum(bool(cell.strip()) for cell in row) for row in rows]


def _above_the_data(rows: list[list[str]]) -> list[list[str]]:
    """The data, in which the label's name may be a value, starts at a full row with a number."""
    filled = _count_filled(rows)
    full = [index for index, count in enumerate(filled) if count == max(filled)]
    with_number = (i for i in full[1:] if any(re.match(r"\W*\d", cell) for cell in rows[i]))
    return rows[: next(with_number, full[0] + 1)]


def _find_header(text: str, label: str) -> tuple[str, int]:
    """Return the separator and the header's position. The label's name tells it from a title."""
    samples = {separator: _first_rows(text, separator) for separator in SEPARATORS}
    for separator, rows in samples.items() if label else ():
        filled = _count_filled(rows)
        for index, row in enumerate(_above_the_data(rows)):
            if filled[index] > 1 and any(same_name(cell, label) for cell in row):
                return separator, index

    # The label is not there. The likeliest header serves to list the names that are.
    widths = {
        separator: statistics.median_low(filter(None, _count_filled(rows)))
        for separator, rows in samples.items()
        if any(_count_filled(rows)) and separator != " "
    }
    separator = max(widths, key=widths.__getitem__)
    enough = min(widths[separator], max(2, widths[separator] - 1))
    return separator, [n >= enough for n in _count_filled(samples[separator])].index(True)


def _check_row_lengths(cells: pd.DataFrame) -> None:
    """The header comes first. A field that a row lacks is NaN, and an empty one is ''."""
    header = cells.iloc[0].dropna()
    n_named = max(position for position, name in enumerate(header) if name) + 1
    is_short = cells.iloc[:, :n_named].isna().any(axis="columns")
    is_long = cells.iloc[:, len(header) :].fillna("").ne("").any(axis="columns")
    if (wrong := cells[is_short | is_long]).size:
        raise BadData(
            f"The header has {len(header)} fields, but row {wrong.index[0]} has "
            f"{wrong.iloc[0].count()}, starting with '{wrong.iloc[0, 0]}'. Give each row a field "
            "for every column, and put quotes around text that holds the separator."
        )


def _below_header(cells: pd.DataFrame) -> pd.DataFrame:
    header, rows = cells.iloc[0], cells.iloc[1:]
    is_header = rows.eq(header).all(axis="columns")
    if is_header.any():
        print(f"Leaving out {is_header.sum():,} repeats of the header.")
    # Separators at the end of every row make columns with neither a name nor a value.
    rows = rows.set_axis(list(header), axis="columns").loc[~is_header, cells.ne("").any().array]
    words = rows.apply(lambda column: column.str.fullmatch(TOTALS))
    if len(rows) > 1 and (words.iloc[-1] & (words.sum() == 1)).any():
        raise BadData(f"Row {rows.index[-1]} seems to hold totals, and not a case. Delete it.")
    return rows


def _read_csv(path: Path, label: str) -> tuple[pd.DataFrame, str]:
    with get_handle(path, "r", encoding="utf-8-sig", compression="infer") as file:
        text = file.handle.read()
    if not text.strip(SEPARATORS + '"\r\n'):
        raise ValueError("it is empty")
    separator, header = _find_header(text, label)
    cells = pd.read_csv(
        io.StringIO(text, newline=""),
        sep=separator,
        engine="python",  # The other engines do not tell a short row from one with empty fields.
        names=range(max(map(len, _first_rows(text, separator)))),
        dtype=str,
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    cells = cells.astype("string").apply(lambda column: column.str.strip())
    cells.index += 1
    cells = cells[cells.fillna("").ne("").any(axis="columns")]
    for row, title in cells.loc[:header].iterrows():
        print(f"Leaving out row {row}, above the header: {' '.join(title.dropna()).strip()}")
    cells = cells.loc[header + 1 :]
    _check_row_lengths(cells)
    return _below_header(cells.fillna("")), separator


def _read_parquet(path: Path) -> pd.DataFrame:
    table = pd.read_parquet(path)
    if not isinstance(table.index, pd.RangeIndex) or table.index.name:
        names = [name or "" for name in table.index.names]
        table = table.reset_index(names=names, allow_duplicates=True)
    return table.rename(columns=lambda name: str(name).strip()).set_axis(range(1, len(table) + 1))


def _with_named_columns(table: pd.DataFrame) -> pd.DataFrame:
    if table.columns.size and table.columns[0] in ("", "Unnamed: 0"):
        print("Leaving out the first column, which has no name: it is taken for the rows' index.")
        table = table.iloc[:, 1:]
    if "" in table.columns:
        position = list(table.columns).index("")
        neighbour = f"after '{table.columns[position - 1]}'" if position else "at the left"
        raise BadData(f"The column {neighbour} has values but no name. Name it in the header.")
    if (repeated := table.columns[table.columns.duplicated()]).size:
        raise BadData(f"Several columns are named '{repeated[0]}'. Give each its own name.")
    return table


def read_table(path: Path, label: str) -> tuple[pd.DataFrame, str | None]:
    """Return the table and, for CSV, its separator. The cells of a CSV file stay text."""
    is_parquet = path.suffix.lower() in (".parquet", ".pq")
    try:
        table, separator = (_read_parquet(path), None) if is_parquet else _read_csv(path, label)
    except UnicodeError as error:
        raise BadData(
            f"It is not UTF-8 text ({error}). Save it as UTF-8 CSV, or as a .parquet file."
        ) from error
    except (OSError, ImportError) as error:
        raise BadData(f"It cannot be read: {error}") from error
    except (ValueError, csv.Error) as error:
        raise BadData(f"It is not a {'Parquet' if is_parquet else 'CSV'} table: {error}") from error
    find_column(table.columns, label)  # A file without a header would have other faults too.
    return _with_named_columns(table), separator

"""Turns a column into numbers or categories. Whatever is not plain gets a note, or a refusal."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reader_files import BadData

BLANKS = ["", "?"]
# These stand for a missing value among numbers or dates. Among words, they are words.
NO_VALUE = r"(?i)#?n/?a|n\.a\.|<na>|na[nt]|null|none|missing|\\N|[-\u2013\u2014.]+"

WHOLE_NUMBER = r"-?(?:0|[1-9][0-9]*)"
PLAIN_NUMBER = rf"{WHOLE_NUMBER}(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹]|(?:USD|EUR|GBP|CHF)\b)"
QUANTITY = (
    rf"(?P<sign>[-+(]?)(?P<currency>{CURRENCY}?) ?(?P<late_sign>[-+]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?\b))"
    rf" ?(?P<unit>(?:{CURRENCY}|%|°?[^\W\d_][^\W\d]*(?:/[^\W\d]+|[23.])?|°)?)(?P<bracket>\)?)"
)
# A number's digits for each decimal mark, with or without separators between the thousands.
DIGITS = {
    ".": r"(?:\d*|[1-9]\d{0,2}(?:[,' ]\d{3})+)(?:\.\d*)?(?:[eE][-+]?\d+)?",
    ",": r"(?:\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,\d+)?(?:[eE][-+]?\d+)?",
}

MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
YEAR = r"(?:\d{4}|\d\d)"
CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?))?"
YEAR_LAST = rf"(\d\d?)[-/.](\d\d?)[-/.]{YEAR}"
DATE = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|(?:19|20)\d\d-(?:0\d|1[0-2])|{YEAR_LAST}"
    rf"|(?:[a-z]+,? )?(?:{DAY}[- ]?{MONTH}|{MONTH} {DAY}),?[- ]?{YEAR}|{MONTH}[- ]\d{{4}}"
)
TIME = rf"(?i)(?:{DATE})(?:(?:T|,? ){CLOCK})?|{CLOCK}"


@dataclass(frozen=True)
class Spelling:
    """How the file writes what could be read in two ways. None means that it is not known."""

    decimal: str | None = None
    dates: str | None = None  # "dmy" or "mdy"


def _matches(cells: pd.Series, pattern: str) -> pd.Series:
    # pandas may use Arrow's regular expressions, whose letters and digits are only those of ASCII.
    return cells.map(re.compile(pattern).fullmatch).notna()


def _example(cells: pd.Series) -> str:
    return f"row {cells.index[0]} has '{cells.iloc[0]}'"


def _refuse_any(wrong: pd.Series, kind: str, remedy: str) -> None:
    if len(wrong) > 0:
        raise BadData(
            f"Column '{wrong.name}' holds {kind}, but {_example(wrong)}. {remedy} If the column "
            f"holds names or codes, add --text '{wrong.name}'."
        )


def decimal_mark(table: pd.DataFrame, separator: str | None) -> str | None:
    """Tell from the numbers that have only one reading, such as 0,5, how to read 1,234."""
    cells = pd.Series(table.select_dtypes("string").head(1000).to_numpy().ravel()).dropna()
    point, comma = (_matches(cells, rf"-?(?=\d){DIGITS[mark]}") for mark in ".,")
    has_points, has_commas = (point & ~comma).any(), (comma & ~point).any()
    if has_points != has_commas:
        return "." if has_points else ","
    # Semicolons are the separator of the countries that write a thousand as 1.000.
    may_be_comma = separator == ";" or (comma & _matches(cells, ".*,.*")).any()
    return None if may_be_comma else "."


def _read_digits(digits: pd.Series, decimal: str | None) -> pd.Series:
    """Return NaN for the cells that do not fit the decimal mark of the others."""

    def read(mark: str) -> pd.Series:
        fitting = digits.where(_matches(digits, DIGITS[mark]))
        plain = fitting.str.replace(rf"[^\deE+\-{mark}]", "", regex=True).str.replace(",", ".")
        return pd.to_numeric(plain, errors="coerce").astype(float)

    readings = {mark: read(mark) for mark in DIGITS}
    if readings["."].count() != readings[","].count():
        return max(readings.values(), key=pd.Series.count)
    unclear = digits[(readings["."] - readings[","]).abs() > 0]
    if decimal is None and len(unclear) > 0:
        raise BadData(
            f"In column '{digits.name}', {_example(unclear)}, which could have decimals or "
            "thousands. Name the decimal mark: --decimal . or --decimal ,"
        )
    return readings[decimal or "."]


def _check_numbers(numbers: pd.Series, cells: pd.Series) -> None:
    unusable = cells[~(numbers.abs() <= np.finfo(np.float32).max)]
    _refuse_any(unusable, "numbers", "Write finite numbers like -1234.5, or leave the field empty.")
    if (numbers % 1 == 0).all() and numbers.astype(np.float32).nunique() < numbers.nunique():
        print(f"Column '{cells.name}' has more digits than the 7 that XGBoost tells apart.")


def _plain_numbers(cells: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(cells).astype(float)
    _check_numbers(numbers, cells)
    return numbers


def _numbers(cells: pd.Series, decimal: str | None) -> pd.Series:
    parts = cells.astype(object).str.extract(f"^{QUANTITY}$").fillna("").astype("string")
    numbers = _read_digits(parts["digits"].rename(cells.name), decimal)
    signs = parts["sign"] + parts["late_sign"] + parts["bracket"]
    numbers *= signs.map({"": 1, "+": 1, "-": -1, "()": -1}).astype(float)  # Accounts write (5).
    _check_numbers(numbers, cells)

    units = (parts["currency"] + parts["unit"]).rename(cells.name)
    unit = units.mode().iloc[0]
    kind = f"numbers in '{unit}'" if unit else "plain numbers"
    _refuse_any(cells[units != unit], kind, "Write all of them in one unit.")
    if (spelled := cells[pd.to_numeric(cells, errors="coerce").astype(float) != numbers]).size:
        value = numbers[spelled.index[0]]
        print(f"Column '{cells.name}' is read as numbers: '{spelled.iloc[0]}' is {value:.12g}.")
    elif (padded := cells[_matches(cells, r"0\d+")]).size:
        print(
            f"Column '{cells.name}' is read as numbers, although {_example(padded)}. If it holds "
            f"codes, add --text '{cells.name}'."
        )
    return numbers


def _is_day_first(dates: pd.Series, order: str | None) -> bool:
    """For dates that end in the year. A number above 12 can only be the day."""
    first, second = (part for _, part in dates.str.extract(YEAR_LAST).astype(int).items())
    if order is None and max(first.max(), second.max()) <= 12 and (first != second).any():
        raise BadData(
            f"In column '{dates.name}', {_example(dates[first != second])}, which could start with "
            "the day or the month. Say which: --dates dmy or --dates mdy"
        )
    is_day_first = order == "dmy" if order else (first > 12).sum() >= (second > 12).sum()
    kind = f"dates with the {'day' if is_day_first else 'month'} first"
    _refuse_any(dates[(second if is_day_first else first) > 12], kind, "Write all in one order.")
    return bool(is_day_first)


def _days(times: pd.Series, cells: pd.Series) -> pd.Series:
    """Count from the earliest time, since XGBoost's 32-bit floats would blur larger numbers."""
    print(
        f"Column '{cells.name}' is read as times, in days since the earliest: "
        f"'{cells.iloc[0]}' is {times.iloc[0]:%d %B %Y, %H:%M}."
    )
    return (times - times.min()) / pd.Timedelta(days=1)


def _times(cells: pd.Series, order: str | None) -> pd.Series:
    def parse(some: pd.Series, is_day_first: bool) -> pd.Series:
        return pd.to_datetime(
            some, format="mixed", dayfirst=is_day_first, utc=True, errors="coerce"
        )

    remedy = "Write times like 2024-01-31 or 2024-01-31 14:30, or leave the field empty."
    # pandas would make a date of almost anything, and swap an impossible month with the day.
    is_wrong = ~_matches(cells, TIME) | _matches(cells, r"\d{4}[-/.](1[3-9]|[2-9]\d).*")
    _refuse_any(cells[is_wrong], "times", remedy)
    if (is_clock := _matches(cells, f"(?i){CLOCK}")).any():
        _refuse_any(cells[~is_clock], "times of day", "Give all of them a date, or none.")
        times = parse("1970-01-01 " + cells, False)
    elif (ends_in_year := _matches(cells, f"{YEAR_LAST}.*")).any():
        is_day_first = _is_day_first(cells[ends_in_year], order)
        times = parse(cells, is_day_first).where(ends_in_year, parse(cells, False))
    else:
        times = parse(cells, False)
    _refuse_any(cells[times.isna()], "times", remedy)
    return _days(times, cells)


def _categories(cells: pd.Series) -> pd.Series:
    categories = cells.astype("category")
    names = categories.cat.categories.to_series()
    remarks = [
        f" '{found.iloc[0]}' is one of them, and not {meaning}."
        for pattern, meaning in ((NO_VALUE, "a missing value"), (PLAIN_NUMBER, "a number"))
        if (found := names[_matches(names, pattern)]).size
    ]
    print(f"Column '{cells.name}' is read as {len(names):,} categories.{''.join(remarks)}")
    return categories


def _in_one_case(cells: pd.Series) -> pd.Series:
    """Give words that differ only in letter case their most common spelling."""
    spellings = cells.value_counts().index.to_series()
    usual = spellings.groupby(spellings.str.casefold()).transform("first")
    if (others := usual[usual != spellings]).size:
        print(
            f"In column '{cells.name}', letter case is ignored: '{others.index[0]}' is "
            f"'{others.iloc[0]}'. To tell them apart, add --text '{cells.name}'."
        )
    return cells.map(usual).astype("string")


def _from_text(cells: pd.Series, spelling: Spelling) -> pd.Series:
    # Most columns hold only plain numbers, and the rest of this function takes ten times as long.
    if cells.str.fullmatch(PLAIN_NUMBER if spelling.decimal == "." else WHOLE_NUMBER).all():
        return _plain_numbers(cells)
    cells = cells.str.normalize("NFC").str.split().str.join(" ").astype("string")
    values = cells[~_matches(cells, NO_VALUE)]
    values = values.str.replace("\u2212", "-").str.replace("\u2019", "'")  # Typographic forms.
    if len(values) == len(cells) and values.str.lower().isin(["true", "false"]).all():
        return (values.str.lower() == "true").astype(float)
    if 2 * _matches(values, TIME).sum() > len(values):
        numbers = _times(values, spelling.dates)
    elif 2 * _matches(values, rf"[<>~≤≥']? ?{QUANTITY}|\W*\d[\d.,' ]*\W*").sum() > len(values):
        numbers = _numbers(values, spelling.decimal)
    else:
        return _categories(_in_one_case(cells))
    if (gaps := cells.drop(values.index)).size:
        print(f"Column '{cells.name}' lacks {len(gaps):,} values: {_example(gaps)}.")
    return numbers


def _typed_cells(cells: pd.Series, spelling: Spelling, is_text: bool) -> pd.Series:
    kind = pd.api.types.infer_dtype(cells)
    if kind in ("mixed", "bytes", "complex", "interval", "unknown-array"):
        raise BadData(
            f"Column '{cells.name}' holds neither numbers, text nor times: {_example(cells)}."
        )
    if is_text or kind == "categorical":
        return _categories(cells.astype("string"))
    if pd.api.types.is_numeric_dtype(cells):
        _check_numbers(cells.astype(float), cells)
        return cells.astype(float)
    if pd.api.types.is_timedelta64_dtype(cells):
        print(f"Column '{cells.name}' is read as durations, in seconds.")
        return cells.dt.total_seconds()
    if pd.api.types.is_datetime64_any_dtype(cells):
        return _days(cells, cells)
    return _from_text(cells.astype("string"), spelling if kind == "string" else Spelling("."))


def typed(column: pd.Series, spelling: Spelling, is_text: bool) -> pd.Series:
    """Return numbers or categories, with NaN for what is missing. `is_text` asks for categories."""
    cells = column.dropna()
    if pd.api.types.infer_dtype(cells) == "string":
        cells = cells.str.strip()
        cells = cells[~cells.isin(BLANKS)]
    values = cells.astype(float) if cells.empty else _typed_cells(cells, spelling, is_text)
    return values.reindex(column.index).rename(column.name)

"""The demo reads a file as people save it to the values of a clean one, or names the cause."""

import csv
import gzip
import importlib
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

N_ROWS = 12
CLEAN = pd.DataFrame(
    {
        "town": ["Köln", "New York", "Oslo"] * 4,
        "size": np.arange(N_ROWS) * 1.25 - 3,
        "rent": np.arange(N_ROWS) * 150.0,
    }
)
TEXT = CLEAN.to_csv(index=False)


@pytest.fixture
def reader(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[2] / "demo")
    return importlib.import_module("reader")


@pytest.fixture
def read(reader, tmp_path):
    """A function from a file's text, or a frame to save as Parquet, to all that was read."""

    def read(content, **options):
        if isinstance(content, pd.DataFrame):
            content.to_parquet(path := tmp_path / "flats.PARQUET")
        else:
            (path := tmp_path / "flats.csv").write_bytes(content.encode())
        features, labels = reader.load(path, "rent", **options)
        return pd.concat([features, labels], axis="columns").reset_index(drop=True)

    return read


@pytest.fixture
def read_column(read):
    """A function from a few cells to what they are read as, in a column named x."""

    def read_column(cells, **options):
        table = pd.DataFrame({"x": cells * N_ROWS, "other": 1, "rent": 1})
        return read(table.to_csv(index=False), **options)["x"][: len(cells)]

    return read_column


def assert_clean(table):
    assert table["town"].dtype == "category"
    assert_frame_equal(table.astype({"town": str}), CLEAN)


FILES = {
    "clean": (TEXT, "'town' is read as 3 categories"),
    "title": ("Flats to let\n\n" + TEXT, "row 1, above the header: Flats to let"),
    "padded title": ("Rent,,\nSaved,today,\n,,\n" + TEXT, "row 2, above the header: Saved today"),
    "full title": ("Flat,Flat,Money\n" + TEXT, "row 1, above the header: Flat Flat Money"),
    "separator hint": ("sep=;\n" + CLEAN.to_csv(index=False, sep=";", decimal=","), "row 1"),
    "bars": (CLEAN.to_csv(index=False, sep="|"), ""),
    "spaces": (CLEAN.to_csv(index=False, sep=" "), ""),
    "quotes": (CLEAN.to_csv(index=False, quoting=csv.QUOTE_ALL), ""),
    "carriage returns": (TEXT.replace("\n", "\r"), ""),
    "blank rows": (TEXT.replace("\n", "\n\n"), ""),
    "separators at the ends": (TEXT.replace("\n", ",\n"), ""),
    "margin": ("".join(f",{line}\n" for line in TEXT.splitlines()), ""),
    "index": (CLEAN.to_csv(), "Leaving out the first column"),
    "empty column": (CLEAN.assign(note="").to_csv(index=False), "'note', which is empty"),
    "header again": (CLEAN[:5].to_csv(index=False) + CLEAN[5:].to_csv(index=False), "1 repeats"),
    "footnote": (TEXT + "Source: a survey,,\n", "no label. The first is row 14"),
    "other case": (TEXT.replace("Oslo", "OSLO", 1), "'OSLO' is 'Oslo'"),
    "unbreakable space": (TEXT.replace("New York", "New\u00a0York", 1), ""),
    "parquet": (CLEAN, ""),
    "parquet with an index": (CLEAN.set_index("town"), ""),
}


@pytest.mark.parametrize("form", FILES)
def test_a_file_reads_like_the_clean_one(read, capsys, form):
    content, note = FILES[form]
    assert_clean(read(content))
    assert note in capsys.readouterr().out


def test_the_label_is_found_in_any_letter_case(read):
    assert_clean(read(TEXT.replace("rent", " RENT ")).rename(columns={"RENT": "rent"}))


def test_a_compressed_file_is_read(reader, tmp_path):
    (path := tmp_path / "flats.csv.gz").write_bytes(gzip.compress(TEXT.encode()))
    assert list(reader.load(path, "rent")[1]) == list(CLEAN["rent"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT + "Oslo,3\n", "3 fields, but row 14 has 2"),
        (TEXT + "Oslo,3,5,900\n", "3 fields, but row 14 has 4"),
        (TEXT + "TOTAL,46.5,9900\n", "Row 14 seems to hold totals"),
        (TEXT + '"Oslo,3,900\nOslo,4,800\n', "not a CSV table"),
        (TEXT.replace("size", ""), "after 'town' has values but no name"),
        (TEXT.replace("size", "town"), "Several columns are named 'town'"),
        (TEXT.replace("size", "RENT").replace("rent", "Rent"), "'RENT', 'Rent'"),
        ("Flats\n" + TEXT.replace("rent", "cost"), "no column 'rent'.*'town', 'size', 'cost'"),
        (TEXT.replace("rent", "cost").replace("Oslo", "rent"), "no column 'rent'"),
        (CLEAN.assign(size=0, rent=0).to_csv(index=False, header=False), "no column 'rent'"),
        (CLEAN.assign(tags=[[1, 2]] * N_ROWS), "'tags' holds neither numbers, text nor times"),
    ],
    ids=range(11),
)
def test_a_table_that_is_in_doubt_is_refused(reader, read, text, message):
    with pytest.raises(reader.BadData, match=message):
        read(text)


@pytest.mark.parametrize(
    ("cells", "numbers", "note"),
    [
        (["1,234.5", "12"], [1234.5, 12], "'1,234.5' is 1234.5"),
        (["1.234,5", "12"], [1234.5, 12], "'1.234,5' is 1234.5"),
        (["1\u202f234", "1'000"], [1234, 1000], "is 1234"),
        (["1.234", "2.345"], [1.234, 2.345], ""),
        (["$5", "-$7.50", "($2)"], [5, -7.5, -2], "'$5' is 5"),
        (["40 m²", "55m²"], [40, 55], "'40 m²' is 40"),
        (["12%", "\u22123%"], [12, -3], "'12%' is 12"),
        (["1E3", "+.5"], [1000, 0.5], ""),
        (["TRUE", "false"], [1, 0], ""),
        (["1", "None", "n/a", "-", "", "?"], [1] + [np.nan] * 5, "lacks 36 values: row 3 has"),
        (["01234", "99999"], [1234, 99999], "--text 'x'"),
        (["123456789", "123456790"], [123456789, 123456790], "more digits"),
        (["2024-02-01", "2024-01-02 12:00"], [29.5, 0], "01 February 2024"),
        (["2024-01-01T12:00:00+06:00", "2024-01-01T00:00Z"], [0.25, 0], "06:00"),
        (["01.02.2024", "13.01.2024", "2024-01-02"], [30, 11, 0], "01 February 2024"),
        (["2/1/24", "1/13/24 6:00 PM"], [18.25, 0], "01 February 2024"),
        (["1 FEB 2024", "January 2, 2024", "03-Jan-24"], [30, 0, 1], "01 February 2024"),
        (["2024-02", "2024-01", "NaT"], [31, 0, np.nan], "lacks 12 values"),
        (["18:00", "6:00"], [0.5, 0], "18:00"),
    ],
)
def test_numbers_and_times_are_read_as_they_are_meant(read_column, capsys, cells, numbers, note):
    assert_allclose(read_column(cells), numbers)
    assert note in capsys.readouterr().out


@pytest.mark.parametrize(
    "cells", [["None", "Low"], ["NA", "DE"], ["18-25", "26-35"], ["A1", "B2"], ["info", "infra"]]
)
def test_words_stay_words(read_column, cells):
    assert list(read_column(cells)) == cells


@pytest.mark.parametrize(
    ("cells", "message", "options", "values"),
    [
        (["1,234", "5"], "row 2 has '1,234'.*--decimal", {"decimal": "."}, [1234, 5]),
        (["1,234", "5"], "row 2 has '1,234'.*--decimal", {"decimal": ","}, [1.234, 5]),
        (["1/2/2024", "1/3/2024"], "row 2 has '1/2/2024'.*--dates", {"dates": "dmy"}, [0, 29]),
        (["1/2/2024", "1/3/2024"], "row 2 has '1/2/2024'.*--dates", {"dates": "mdy"}, [0, 1]),
        (["5 kg", "6 kg", "300 g"], "in 'kg', but row 4 has '300 g'", {"text": ["X"]}, None),
        (["1", "2", "<3"], "numbers, but row 4 has '<3'", {"text": ["x"]}, None),
        (["1.5", "2.5", "3,5"], "row 4 has '3,5'", {"text": ["x"]}, None),
        (["13/1/2024", "1/14/2024"], "day first, but row 3", {"text": ["x"]}, None),
        (["2024-01-05", "2024-13-01"], "times, but row 3", {"text": ["x"]}, None),
        (["2024-01-05", "2024-02-30"], "times, but row 3", {"text": ["x"]}, None),
        (["2024-01-05", "2024-01-06", "soon"], "times, but row 4", {"text": ["x"]}, None),
    ],
)
def test_a_column_that_is_in_doubt_needs_an_option(
    reader, read_column, cells, message, options, values
):
    with pytest.raises(reader.BadData, match=f"'x'.*{message}"):
        read_column(cells)
    assert list(read_column(cells, **options)) == (values or cells)


def test_other_columns_tell_the_decimal_mark(reader, read):
    text = "x;y;rent\n" + "1.234;{};1\n" * N_ROWS
    assert set(read(text.replace("{}", "0,5"))["x"]) == {1234}
    assert set(read(text.replace("{}", "0.5"))["x"]) == {1.234}
    with pytest.raises(reader.BadData, match="--decimal"):
        read(text.replace("{}", "5"))


def test_parquet_keeps_its_types(read):
    steps = np.arange(N_ROWS)
    table = read(
        CLEAN.assign(
            stamp=pd.date_range("2024-01-01", periods=N_ROWS, freq="12h", tz="Europe/Oslo"),
            day=[date(2024, 1, 1 + step) for step in steps],
            wait=pd.to_timedelta(steps, unit="min"),
            fee=[Decimal(f"1.{step:03}") for step in steps],
            floor=pd.array([None, *steps[1:]], "Int64"),
            zone=pd.Categorical(steps.astype(str)),
        )
    )
    expected = [steps / 2, steps, steps * 60, 1 + steps / 1000, [np.nan, *steps[1:]]]
    assert_allclose(table[["stamp", "day", "wait", "fee", "floor"]].T, expected)
    assert list(table["zone"]) == list(steps.astype(str))

"""Reads the types and the levels of columns, and changes levels: in pandas, cuDF, Polars and Arrow.

A level is the name of a category. Columns are given by their positions, as XGBoost knows them.
"""

import sys
from typing import Any

import numpy as np

from ._compat import is_cudf_frame

type Levels = dict[int, np.ndarray]  # Of each categorical column. Text has the dtype `object`.


def package_of(data: Any) -> str:
    return type(data).__module__.partition(".")[0]


def is_frame(data: Any) -> bool:
    """Whether `as_frame` takes `data`. A single column counts."""
    return package_of(data) in ("pandas", "polars", "pyarrow") or is_cudf_frame(data)


def _header(frame: Any) -> Any:
    """Of a frame on a GPU, only the names of the columns and the levels come to the host."""
    return frame.head(0).to_pandas() if is_cudf_frame(frame) else frame


def _polars_with_enums(data: Any) -> Any:
    """XGBoost refuses a `Categorical`, whose codes are shared by all frames of the process."""
    polars = sys.modules["polars"]
    frame = data.to_frame() if hasattr(data, "to_frame") else data
    frame = frame.collect() if hasattr(frame, "collect") else frame
    loose = [i for i, dtype in enumerate(frame.dtypes) if isinstance(dtype, polars.Categorical)]
    return with_levels(frame, {i: np.array(sorted(used_levels(frame, i)), object) for i in loose})


def _arrow_with_plain_dictionaries(data: Any) -> Any:
    """XGBoost reads only whole dictionaries of strings, with no null and no name twice."""
    arrow = sys.modules["pyarrow"]
    table = arrow.table(data)
    for position, field in enumerate(table.schema):
        if not arrow.types.is_dictionary(field.type):
            continue
        kind = field.type.value_type
        if arrow.types.is_integer(kind) or arrow.types.is_floating(kind):
            return table.to_pandas()  # From pandas, it also takes numbers for levels.
        if kind in (arrow.string(), arrow.large_string(), arrow.string_view()):
            column = table.column(position).combine_chunks()
            names = column.dictionary.cast(arrow.string()).drop_null().unique()
            table = table.set_column(position, field.name, _arrow_recoded(column, names))
    return table


def _arrow_recoded(column: Any, names: Any) -> Any:
    from pyarrow import DictionaryArray, compute

    new_codes = compute.index_in(column.dictionary.cast(names.type), value_set=names)
    return DictionaryArray.from_arrays(new_codes.take(column.indices), names)


def as_frame(data: Any) -> Any:
    """Return a table whose categorical columns XGBoost's adapters can read."""
    if package_of(data) == "polars":
        return _polars_with_enums(data)
    if package_of(data) == "pyarrow":
        return _arrow_with_plain_dictionaries(data)
    return data.to_frame() if hasattr(type(data), "to_frame") else data


def check_column_types(frame: Any) -> None:
    """Refuse a column of text, times or the like. `frame` comes from `as_frame`.

    XGBoost's own message does not always name it, and advises `enable_categorical` even if set.
    """
    if package_of(frame) in ("polars", "pyarrow"):
        table = frame.head(0).to_arrow() if package_of(frame) == "polars" else frame
        types = sys.modules["pyarrow"].types
        kinds = (types.is_integer, types.is_floating, types.is_boolean, types.is_dictionary)
        wrong = {f.name: f.type for f in table.schema if not any(each(f.type) for each in kinds)}
    else:
        dtypes = _header(frame).dtypes.items()
        wrong = {name: t for name, t in dtypes if t.kind not in "biuf" and t.name != "category"}
    if wrong:
        name, kind = next(iter(wrong.items()))
        others = f", and also {', '.join(map(repr, list(wrong)[1:]))}" if len(wrong) > 1 else ""
        raise ValueError(
            f"Column '{name}' has the type {kind}. Make it numeric or categorical{others}."
        )


def levels_of(frame: Any) -> Levels:
    """Return the levels in the order of their codes. `frame` comes from `as_frame`."""
    if package_of(frame) == "pyarrow":
        is_dictionary = sys.modules["pyarrow"].types.is_dictionary
        return {
            position: column.combine_chunks().dictionary.to_numpy(zero_copy_only=False)
            for position, column in enumerate(frame.columns)
            if is_dictionary(column.type)
        }
    return {
        position: dtype.categories.to_numpy()
        for position, dtype in enumerate(_header(frame).dtypes)
        if hasattr(dtype, "categories")
    }


def used_levels(frame: Any, position: int) -> list[Any]:
    """Return those of a column's levels that some row has."""
    if package_of(frame) == "polars":
        return frame.to_series(position).drop_nulls().unique().to_list()
    if package_of(frame) == "pyarrow":
        return frame.column(position).drop_null().unique().to_pylist()
    used = frame[frame.columns[position]].dropna().drop_duplicates()
    return list(used.to_pandas() if is_cudf_frame(frame) else used)


def with_levels(frame: Any, levels: Levels) -> Any:
    """Return a frame with the same values, in which some columns have other levels.

    Those must include the `used_levels`. The other columns are not copied.
    """
    for position, names in levels.items():
        if package_of(frame) == "polars":
            enum = sys.modules["polars"].Enum([str(name) for name in names])
            frame = frame.with_columns(frame.to_series(position).cast(str).cast(enum))
        elif package_of(frame) == "pyarrow":
            text = sys.modules["pyarrow"].array([str(name) for name in names], "string")
            column = _arrow_recoded(frame.column(position).combine_chunks(), text)
            frame = frame.set_column(position, frame.field(position).name, column)
        else:
            frame, name = frame.copy(deep=False), frame.columns[position]
            frame[name] = frame[name].cat.set_categories(names)
    return frame

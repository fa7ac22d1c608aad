"""Shows a custom metric the rows of all workers.

XGBoost would average the workers' own values, which is wrong for F1 and for uneven shares.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import xgboost
from scipy import sparse

from .._estimator_matrices import by_xgboost
from ._all_gather import all_gather
from ._global_rows import GlobalRows
from ._parts import join

_FIELDS = ("label", "weight", "base_margin", "label_lower_bound", "label_upper_bound")


def _fields_by_row(matrix: xgboost.DMatrix) -> dict[str, np.ndarray]:
    """Return the fields that the matrix has, each with one row for each of the matrix's."""
    n_rows = matrix.num_row()
    if n_rows == 0:
        return {}
    fields = {name: matrix.get_float_info(name) for name in _FIELDS}
    fields = {name: values for name, values in fields.items() if values.size > 0}
    query_starts = matrix.get_uint_info("group_ptr")
    if query_starts.size > 0:
        fields["starts_query"] = np.isin(np.arange(n_rows), query_starts)
        if "weight" in fields:  # There is one for each query.
            fields["weight"] = np.repeat(fields["weight"], np.diff(query_starts))
    return {name: values.reshape(n_rows, -1) for name, values in fields.items()}


class _AllRows(xgboost.DMatrix):
    """Has the fields of all workers' rows. Their features are gathered only on request."""

    def __init__(self, own: xgboost.DMatrix, rows: GlobalRows) -> None:
        self._own, self._rows = own, rows
        by_row = _fields_by_row(own)
        names = sorted(set().union(*all_gather(set(by_row))))
        fields = {name: join(rows.gather(by_row.get(name))) for name in names}
        n_rows = sum(run.size for run in rows.runs)
        if "starts_query" in fields:
            starts = np.flatnonzero(fields.pop("starts_query"))
            fields["group"] = np.diff(starts, append=n_rows)
            if "weight" in fields:
                fields["weight"] = fields["weight"][starts]
        fields = {name: v.ravel() if v.shape[1:] == (1,) else v for name, v in fields.items()}
        fields |= {"feature_names": own.feature_names, "feature_types": own.feature_types}
        blank = sparse.csr_matrix((n_rows, own.num_col()), dtype=np.float32)
        by_xgboost(lambda: xgboost.DMatrix.__init__(self, blank, **fields))

    def get_data(self) -> sparse.csr_matrix:
        return join(self._rows.gather(self._own.get_data()))


def on_all_rows(
    metric: Callable[..., Any], matrices: list[tuple[xgboost.DMatrix, GlobalRows]]
) -> Callable[..., Any]:
    """Return a metric that gathers its arguments. Every worker then computes the same value."""
    rows_of = dict(matrices)
    gathered: dict[xgboost.DMatrix, _AllRows] = {}

    def global_metric(predictions: np.ndarray, matrix: xgboost.DMatrix) -> Any:
        rows = rows_of[matrix]
        if matrix not in gathered:
            gathered[matrix] = _AllRows(matrix, rows)
        return metric(join(rows.gather(predictions)), gathered[matrix])

    return global_metric

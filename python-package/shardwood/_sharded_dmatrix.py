"""A DMatrix that goes from arrays or chunks straight to the shards."""

import ctypes
import json
import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import xgboost

from ._chunks import read_gpu_labels, to_host
from ._compat import Categories, check_call
from ._filler import Filler
from ._library import LIBRARY
from ._passes import Passes, check_length, joined


class ShardedDMatrix(xgboost.DMatrix):
    """A matrix that is sketched and binned on the shards. By default it keeps only the bins.

    It trains the same model as a `DMatrix` of the same values.

    Parameters
    ----------
    data :
        An array, data frame or sparse matrix on the host or a GPU, a list of such chunks, or an
        `xgboost.DataIter`. Each chunk may have categories of its own: they are matched by name.
    label, weight, base_margin, group, qid, label_lower_bound, label_upper_bound :
        As for `DMatrix`. Each may lie on a GPU, or be a list of chunks that is cut in its own way.
    max_bin :
        Must equal the training parameter. By default that of `ref`, or else 256.
    ref :
        The matrix whose cuts to use: for evaluation and prediction, the training matrix.
    keep_values :
        Whether to keep a copy of the values too. The matrix then does all that a `DMatrix` does,
        and needs neither `max_bin` nor `ref`. Given one of them, it is binned at once.
    n_gpus, gpu_ids, n_shards, max_gpu_memory, device :
        Where the shards start, as in the training parameters. A booster moves them as it needs.

    The other parameters are those of `xgboost.QuantileDMatrix`.
    """

    _keeps = "bins"  # See ShardwoodDMatrixCreate.

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Any = None,
        feature_types: Any = None,
        nthread: int | None = None,
        max_bin: int | None = None,
        ref: xgboost.DMatrix | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        max_quantile_batches: int | None = None,  # No effect, as in QuantileDMatrix.
        data_split_mode: int = 0,
        keep_values: bool = False,
        n_gpus: int | None = None,
        gpu_ids: str | Sequence[int] | None = None,
        n_shards: int | None = None,
        max_gpu_memory: float | None = None,
        device: str | None = None,
    ) -> None:
        if not isinstance(ref, xgboost.DMatrix | None):
            raise TypeError(f"ref must be a DMatrix, not a {type(ref).__name__}.")
        if data_split_mode != 0:
            raise ValueError("Only row-wise data_split_mode is supported.")
        if max_bin is not None and max_bin < 2:
            raise ValueError(f"max_bin is {max_bin}, but must be at least 2.")
        if group is not None and qid is not None:
            raise ValueError("Give group or qid, not both.")
        fields = {
            "label": label,
            "weight": weight,
            "base_margin": base_margin,
            "group": group,
            "qid": qid,
            "label_lower_bound": label_lower_bound,
            "label_upper_bound": label_upper_bound,
            "feature_weights": feature_weights,
            "feature_names": feature_names,
            "feature_types": feature_types,
        }
        where = {
            "n_gpus": n_gpus,
            "gpu_ids": gpu_ids,
            "n_shards": n_shards,
            "max_gpu_memory": max_gpu_memory,
            "device": device,
        }
        if keep_values:
            self._keeps = "values"
        passes = Passes(data, fields, enable_categorical, ref)
        config = {
            "chunk_rows": passes.rows,
            "n_columns": passes.header.n_columns,
            "n_values": passes.n_values,
            "max_bin": operator.index(max_bin or getattr(ref, "max_bin", None) or 0),
            "missing": float(np.nan if missing is None else missing),
            "nthread": operator.index(nthread or 0),
            "unstable": passes.iterator is not None,
            "keeps": self._keeps,
            "params": {name: str(value) for name, value in where.items() if value is not None},
        }
        handle = ctypes.c_void_p()
        check_call(
            LIBRARY.ShardwoodDMatrixCreate(json.dumps(config).encode(), ctypes.byref(handle))
        )
        super().__init__(handle, missing=missing, silent=silent, nthread=nthread)
        self.max_bin = config["max_bin"] or None
        try:
            self._fill(passes, ref)
        except BaseException:
            self.__del__()  # A traceback would keep the shards alive.
            raise

    def _fill(self, passes: Passes, ref: xgboost.DMatrix | None) -> None:
        # Copying and checking the labels takes as long as a GPU does to bin the features. The bins
        # need the labels only together with weights, with other workers, or after kept values.
        keeps_values = self._keeps == "values"
        is_needed = (
            "weight" in passes.fields
            or xgboost.collective.is_distributed()
            or (keeps_values and (self.max_bin is not None or ref is not None))
        )
        fields = dict(passes.fields)
        on_gpu = None
        if passes.is_on_gpu() and not is_needed:
            on_gpu = read_gpu_labels(fields.get("label"))
        for name, values in passes.fields.items():
            if name != "label" or on_gpu is None:
                fields[name] = joined(name, values, self.num_row())
            check_length("The data", name, fields[name], self.num_row(), fields)
        label = None if is_needed else fields.pop("label", None)
        types = passes.header.feature_types
        self.set_info(
            feature_names=passes.header.feature_names,
            feature_types=None if isinstance(types, Categories) else types,
            **fields,
        )

        def set_label() -> None:
            if on_gpu is None:
                self.set_info(label=label)
            else:
                check_call(LIBRARY.ShardwoodDMatrixSetLabels(self.handle, on_gpu.json()))

        Filler(passes, set_label).fill(self.handle, ref, n_readings=1 if keeps_values else 2)

    def set_info(self, **fields: Any) -> None:
        """Set several fields, which may lie on a GPU or come in chunks, as for each setter."""
        super().set_info(
            **{name: joined(name, values, self.num_row()) for name, values in fields.items()}
        )

    def set_float_info(self, field: str, data: Any) -> None:
        super().set_float_info(field, joined(field, data, self.num_row()))

    def set_uint_info(self, field: str, data: Any) -> None:
        super().set_uint_info(field, joined(field, data, self.num_row()))

    def set_label(self, label: Any) -> None:
        self.set_float_info("label", label)

    def set_weight(self, weight: Any) -> None:
        self.set_float_info("weight", weight)

    def set_base_margin(self, margin: Any) -> None:
        self.set_float_info("base_margin", margin)

    def set_group(self, group: Any) -> None:
        self.set_uint_info("group", group)

    def slice(self, rindex: Any, allow_groups: bool = False) -> Self:
        """Return a new matrix of these rows. Unless it keeps its values, it has the same cuts."""
        rows = np.asarray(to_host(rindex))
        if rows.size and rows.max() > np.iinfo(np.int32).max:
            raise ValueError(f"Cannot slice row {rows.max()}: XGBoost's row indices have 31 bits.")
        plain = super().slice(rows, allow_groups)
        part = object.__new__(type(self))
        part.__dict__.update(self.__dict__, handle=plain.__dict__.pop("handle"))
        return part

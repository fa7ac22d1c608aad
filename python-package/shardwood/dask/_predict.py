"""Prediction on a cluster: each partition by itself, where it lies."""

import dataclasses
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import xgboost
from distributed import Client, Future

from .._compat import dask_names
from ._blocks import Part, categories_of, to_host, with_categories
from ._cluster import DEFAULT_DEADLINE, load_plugin
from ._gpus import GpuIds, choose_gpus, on_own_gpus, settings_of
from ._matrix import DaskDMatrix

_XGBOOST = dask_names()


@dataclasses.dataclass
class _Predictor:
    """Unlike XGBoost's, it copes with empty partitions and columns that know no category."""

    inplace: bool
    options: dict[str, Any]  # For the booster's method.
    matrix_options: dict[str, Any]
    global_config: dict[str, Any]
    row_shape: tuple[int, ...]
    gpus: GpuIds

    def of_part(self, booster: xgboost.Booster, part: Part) -> Any:
        data, margin = part["data"], part.get("base_margin")
        if data.shape[0] == 0:
            like = data if self.inplace and hasattr(data, "__array_function__") else None
            return np.empty((0, *self.row_shape), np.float32, like=like)
        if blank := [name for name, known in categories_of(data).items() if known.empty]:
            known = [names for _, names in booster.get_categories(export_to_arrow=True).to_arrow()]
            by_name = dict(zip(data.columns, known, strict=True))
            data = with_categories(data, {name: by_name[name].to_pandas() for name in blank})
        with xgboost.config_context(**self.global_config):
            booster = on_own_gpus(booster, self.gpus)
            if self.inplace:
                return booster.inplace_predict(data, base_margin=margin, **self.options)
            matrix = xgboost.DMatrix(to_host(data), base_margin=margin, **self.matrix_options)
            return booster.predict(matrix, **self.options)

    def of_partition(
        self, booster: xgboost.Booster, data: Any, is_frame: bool, columns: list[int], margin: Any
    ) -> Any:
        values = self.of_part(booster, {"data": data, "base_margin": margin})
        return _XGBOOST.maybe_dataframe(data, values, columns, is_frame)


async def _predict(
    client: Client,
    model: xgboost.Booster | dict[str, Any] | Future,
    data: Any,
    inplace: bool,
    options: dict[str, Any],
    global_config: dict[str, Any],
) -> Any:
    is_matrix = isinstance(data, DaskDMatrix) and not inplace
    if not (is_matrix or isinstance(data, da.Array | dd.DataFrame)):
        kinds = "" if inplace else "a shardwood.dask.DaskDMatrix, or "
        raise TypeError(f"Predicting takes {kinds}a Dask array or data frame, not {type(data)}.")
    await load_plugin(client)
    booster = await _XGBOOST.get_model_future(client, model)
    margin = options.pop("base_margin", None) if inplace else None
    matrix_options = {} if inplace else {"missing": options.pop("missing", None)}
    shaping = {k: v for k, v in options.items() if k not in ("missing", "validate_features")}
    shape, meta = await client.submit(
        _XGBOOST.infer_predict_output,
        booster,
        data.num_col() if is_matrix else data.shape[1],
        isinstance(data, dd.DataFrame),
        inplace,
        **({"predict_type": "value"} if inplace else {}) | shaping,
    )
    settings = await client.submit(settings_of, booster)
    gpus = await choose_gpus(client, settings, DEFAULT_DEADLINE) if settings else {}
    predictor = _Predictor(inplace, options, matrix_options, global_config, shape[1:], gpus)
    if is_matrix:
        predictor.matrix_options = data._options()
        parts, starts = data._given
        return da.concatenate(
            [
                da.from_delayed(
                    client.submit(predictor.of_part, booster, part), (n, *shape[1:]), "f4"
                )
                for part, n in zip(parts, np.diff(starts).tolist(), strict=True)
            ]
        )
    if isinstance(data, da.Array) and data.ndim == 2 and data.numblocks[1] > 1:
        data = data.rechunk({1: -1})
    if isinstance(margin, da.Array) and isinstance(data, da.Array):
        if not np.isnan(data.shape[0]):
            margin = margin.rechunk((data.chunks[0], *margin.shape[1:]))
        # Dask lines up the last axes of the arrays that it maps over.
        margin = margin[:, None] if margin.ndim == 1 else margin
    return await _XGBOOST.direct_predict(
        mapped_predict=predictor.of_partition,
        booster=booster,
        data=data,
        base_margin=margin,
        output_shape=shape,
        meta=meta,
    )


def predict(client: Client | None, model: Any, data: Any, **options: Any) -> Any:
    """Predict a matrix or a collection. See :py:func:`xgboost.dask.predict` for the options."""
    client = _XGBOOST.get_client(client)
    return client.sync(_predict, client, model, data, False, options, xgboost.get_config())


def inplace_predict(client: Client | None, model: Any, data: Any, **options: Any) -> Any:
    """Predict a collection. See :py:func:`xgboost.dask.inplace_predict` for the options."""
    client = _XGBOOST.get_client(client)
    return client.sync(_predict, client, model, data, True, options, xgboost.get_config())

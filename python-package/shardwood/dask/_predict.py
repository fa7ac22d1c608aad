"""Prediction on a cluster: each partition by itself, where it lies."""

import dataclasses
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import xgboost
import xgboost.dask as stock
from distributed import Client, Future

from .. import _choice
from .._chunks import to_host
from .._compat import dask_names, is_cudf_frame
from .._sharded_dmatrix import ShardedDMatrix
from .._signatures import also_by_position
from .._workers import DEFAULT_TIMEOUT, Part, asked_placement, gpu_params, settings_of
from ._blocks import categories_of, with_categories, with_sliceable_rows
from ._cluster import get_client, load_plugin
from ._gpus import DealtGpus, choose_gpus, on_own_gpus, own_gpus
from ._matrix import adopt

_XGBOOST = dask_names()
_Rounds = tuple[int | np.integer, int | np.integer]


@dataclasses.dataclass
class _Predictor:
    """Unlike XGBoost's, it copes with empty partitions and columns that know no category."""

    inplace: bool
    options: dict[str, Any]  # For the booster's method.
    matrix_options: dict[str, Any]
    global_config: dict[str, Any]
    row_shape: tuple[int, ...]
    settings: dict[str, Any]  # Shardwood's, of the booster. A stock booster has none.
    gpus: DealtGpus

    def _matrix(self, booster: xgboost.Booster, data: Any, margin: Any) -> xgboost.DMatrix:
        options = self.matrix_options | {"base_margin": margin}
        is_on_gpu = is_cudf_frame(data) or hasattr(type(data), "__cuda_array_interface__")
        if is_on_gpu and self.settings:
            return ShardedDMatrix(data, **options, keep_values=True, **asked_placement({}, booster))
        return xgboost.DMatrix(with_sliceable_rows(to_host(data)), **options)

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
            booster = on_own_gpus(booster, gpu_params(self.settings, own_gpus(self.gpus)))
            if self.inplace:
                return booster.inplace_predict(data, base_margin=margin, **self.options)
            return booster.predict(self._matrix(booster, data, margin), **self.options)

    def of_partition(
        self, booster: xgboost.Booster, data: Any, is_frame: bool, columns: list[int], margin: Any
    ) -> Any:
        values = self.of_part(booster, {"data": data, "base_margin": margin})
        return _XGBOOST.maybe_dataframe(data, values, columns, is_frame)


def _accelerated(booster: xgboost.Booster) -> xgboost.Booster:
    """Ask for Shardwood by name, because the workers may have no accelerator."""
    if settings_of(booster) or _choice.why_left_to_xgboost({}, booster):
        return booster
    twin = booster.copy()
    twin.set_param("tree_method", "shard_hist")
    twin.num_boosted_rounds()  # Applies the parameter, before threads share the copy.
    return twin


async def predict_async(
    client: Client,
    model: xgboost.Booster | dict[str, Any] | Future,
    data: Any,
    inplace: bool,
    options: dict[str, Any],
    global_config: dict[str, Any],
) -> Any:
    is_matrix = isinstance(data, stock.DaskDMatrix) and not inplace
    if not (is_matrix or isinstance(data, da.Array | dd.DataFrame)):
        kinds = "" if inplace else "a DaskDMatrix, or "
        raise TypeError(f"Predicting takes {kinds}a Dask array or data frame, not {type(data)}.")
    await load_plugin(client)
    booster = await _XGBOOST.get_model_future(client, model)
    if _choice.accelerator_is_on:
        booster = client.submit(_accelerated, booster)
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
    gpus = await choose_gpus(client, settings, DEFAULT_TIMEOUT) if settings else {}
    predictor = _Predictor(
        inplace, options, matrix_options, global_config, shape[1:], settings, gpus
    )
    if is_matrix:
        data = await adopt(client, data)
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


def _start(
    client: Client | None,
    model: Any,
    data: Any,
    inplace: bool,
    others: dict[str, Any],
    **options: Any,
) -> Any:
    """`others` are the options that only the booster's own method has."""
    client, config = get_client(client), xgboost.get_config()
    return client.sync(predict_async, client, model, data, inplace, options | others, config)


@also_by_position
def predict(
    client: Client | None,
    model: Any,
    data: Any,
    *,
    output_margin: bool = False,
    missing: float = np.nan,
    pred_leaf: bool = False,
    pred_contribs: bool = False,
    approx_contribs: bool = False,
    pred_interactions: bool = False,
    validate_features: bool = True,
    iteration_range: _Rounds = (0, 0),
    strict_shape: bool = False,
    **others: Any,
) -> Any:
    """Predict a matrix or a collection. See :py:func:`xgboost.dask.predict` for the options."""
    return _start(inplace=False, **locals())


@also_by_position
def inplace_predict(
    client: Client | None,
    model: Any,
    data: Any,
    *,
    iteration_range: _Rounds = (0, 0),
    predict_type: str = "value",
    missing: float = np.nan,
    validate_features: bool = True,
    base_margin: Any = None,
    strict_shape: bool = False,
    **others: Any,
) -> Any:
    """Predict a collection. See :py:func:`xgboost.dask.inplace_predict` for the options."""
    return _start(inplace=True, **locals())

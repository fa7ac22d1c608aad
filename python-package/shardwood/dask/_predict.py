"""XGBoost's own prediction on a cluster, with the plugin loaded there."""

from typing import Any

import dask.array as da
import xgboost.dask
from distributed import Client
from xgboost.dask import _get_client

from ._blocks import to_host
from ._cluster import load_plugin
from ._matrix import DaskDMatrix


async def _predict(client: Client, model: Any, data: Any, options: dict[str, Any]) -> Any:
    await load_plugin(client)
    if isinstance(data, DaskDMatrix):
        await data._locate(client)
    elif isinstance(data, da.Array):
        data = data.map_blocks(to_host, meta=to_host(data._meta))
    return await xgboost.dask.predict(client, model, data, **options)


async def _inplace_predict(client: Client, model: Any, data: Any, options: dict[str, Any]) -> Any:
    await load_plugin(client)
    return await xgboost.dask.inplace_predict(client, model, data, **options)


def predict(client: Client | None, model: Any, data: Any, **options: Any) -> Any:
    """Predict a matrix or a collection. See :py:func:`xgboost.dask.predict` for the options."""
    client = _get_client(client)
    return client.sync(_predict, client, model, data, options)


def inplace_predict(client: Client | None, model: Any, data: Any, **options: Any) -> Any:
    """Predict a collection. See :py:func:`xgboost.dask.inplace_predict` for the options."""
    client = _get_client(client)
    return client.sync(_inplace_predict, client, model, data, options)

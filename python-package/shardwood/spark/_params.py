"""Reads XGBoost's parameters from a Spark estimator or model, be it XGBoost's class or ours."""

from typing import Any

from xgboost import XGBModel

from .. import _choice

_CHOICE_OF_GPUS = ("n_gpus", "gpu_ids")


def value_of(stage: Any, name: str) -> Any:
    """Return a Spark parameter, or None if it has neither a value nor a default."""
    return stage.getOrDefault(name) if stage.isDefined(name) else None


def asked_device(stage: Any) -> str | None:
    """XGBoost's classes default to "cpu". Only a value that the user has set counts."""
    return stage.getOrDefault("device") if stage.isSet("device") else None


def sklearn_params(stage: Any) -> dict[str, Any]:
    """Return the arguments for the scikit-learn estimator that stands behind `stage`."""
    params = stage._gen_xgb_params_dict(gen_xgb_sklearn_estimator_param=True)
    params |= {"device": asked_device(stage), "callbacks": None}
    return {name: value for name, value in params.items() if value is not None}


def on_own_gpus(params: dict[str, Any]) -> dict[str, Any]:
    """Return the parameters for a task, which names its GPUs by `gpu_ids`.

    With device="cuda", XGBoost itself would work on GPU 0 in every task.
    """
    return {name: value for name, value in params.items() if name != "device" or value == "cpu"}


def runs_on_shardwood(stage: Any) -> bool:
    return _choice.runs_on_shardwood(stage._xgb_cls()(**sklearn_params(stage)))


def model_for_driver(stage: Any, raw_model: bytearray) -> XGBModel:
    """Return the model as a scikit-learn estimator. The driver need not have the tasks' GPUs."""
    params = on_own_gpus(sklearn_params(stage))
    if params.get("n_gpus") != 0:
        params = {name: value for name, value in params.items() if name not in _CHOICE_OF_GPUS}
    model = stage._xgb_cls()(**params)
    model.load_model(raw_model)
    return model

"""The matrices that an estimator on Shardwood builds, be it XGBoost's class or ours."""

import functools
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

import numpy as np
import xgboost
from xgboost import XGBModel, collective

from . import _compat
from ._choice import asks_for_shardwood, runs_on_shardwood, updater_of, warn_if_left_on_hist
from ._chunks import to_host, unwrap
from ._frames import as_frame, is_frame
from ._levels import fitted_to, known_levels
from ._sharded_dmatrix import ShardedDMatrix
from ._tally import count_matrix, count_refused_matrix

_stock_apply = XGBModel.apply
_stock_fit_classifier = xgboost.XGBClassifier.fit

# True while an estimator has XGBoost build a matrix. The accelerator then leaves that one alone.
wants_stock_matrix = ContextVar("wants_stock_matrix", default=False)
# From `configure_fit` to `create_dmatrix`, which one `fit` calls in that order.
_continues_model = ContextVar("continues_model", default=False)
PLACEMENT_PARAMETERS = ("n_gpus", "gpu_ids", "n_shards", "max_gpu_memory", "device")


class _BinaryLabels:
    """Shows XGBoost's classifier only the two classes.

    It would sort the labels to find them, which takes a fifth of a whole fit on a GPU.
    """

    def __init__(self, labels: np.ndarray) -> None:
        self.labels = labels

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        return np.arange(2)

    @classmethod
    def wrap(cls, y: Any) -> Any:
        """Return `y` itself unless it is an array of zeros and ones that has both."""
        if type(y) is not np.ndarray or y.dtype.kind not in "biuf":
            return y
        ones = np.count_nonzero(y == 1)
        return cls(y) if 0 < ones < y.size == ones + np.count_nonzero(y == 0) else y


def _is_ours(estimator: XGBModel) -> bool:
    return hasattr(estimator, "_default_tree_method")


def _placement_of(estimator: XGBModel) -> dict[str, Any]:
    given = vars(estimator) | getattr(estimator, "kwargs", {})
    return {name: given.get(name) for name in PLACEMENT_PARAMETERS}


def has_foreign_callback(callbacks: Iterable[Any] | None) -> bool:
    """Whether any callback is from a package other than XGBoost and Shardwood."""
    packages = {type(each).__module__.partition(".")[0] for each in callbacks or ()}
    return bool(packages - {"xgboost", "shardwood"})


def _may_need_values(estimator: XGBModel) -> bool:
    """Whether a fit may ask more of its training matrix than bins can answer."""
    # An earlier model's thresholds lie between the cuts, and XGBoost's updaters read values.
    if _continues_model.get() or updater_of(estimator):
        return True
    # XGBoost's own classes give `shard_hist` a full DMatrix, so a callback may count on one: it
    # could change max_bin or the tree method.
    is_promised = estimator.tree_method == "shard_hist" and not _is_ours(estimator)
    return is_promised and has_foreign_callback(estimator.callbacks)


def _with_levels_of(owner: xgboost.Booster | xgboost.DMatrix | None, data: Any) -> Any:
    if owner is None or not is_frame(data):
        return data
    return fitted_to(known_levels(owner), as_frame(data))


def by_xgboost[T](work: Callable[[], T]) -> T:
    token = wants_stock_matrix.set(True)
    try:
        return work()
    finally:
        wants_stock_matrix.reset(token)


def _hides_the_cause(error: Exception, estimator: XGBModel) -> bool:
    """For a column of text, XGBoost advises `enable_categorical`, or 3.4 has a bare KeyError."""
    is_advised = "`enable_categorical` must" in str(error)
    return isinstance(error, KeyError) or (is_advised and estimator.enable_categorical)


def _on_shards_or_stock[T](
    estimator: XGBModel, on_shards: Callable[[], T], stock: Callable[[], T]
) -> T:
    """Leave to XGBoost's DMatrix the input that only it can read, such as the path of a file."""
    if not runs_on_shardwood(estimator):
        count_matrix("XGBoost: its estimator does not run on Shardwood")
        return by_xgboost(stock)
    if collective.is_distributed():
        # All workers must build the same kind of matrix, whatever their own input.
        return on_shards() if _is_ours(estimator) else by_xgboost(stock)
    try:
        result = on_shards()
    except (TypeError, ValueError) as error:
        refusal = error
    else:
        count_matrix("Shardwood")
        return result
    count_refused_matrix(refusal)
    try:
        return by_xgboost(stock)
    except (TypeError, ValueError, KeyError) as error:
        # Bad input gets the error of the package that the class is from, if that names the cause.
        if _is_ours(estimator) or _hides_the_cause(error, estimator):
            raise refusal from refusal.__cause__
        raise
    finally:
        del refusal  # Its traceback holds this frame, and with that the input.


@functools.wraps(_compat.stock_configure_fit)
def configure_fit(self: XGBModel, booster: Any, *others: Any, **options: Any) -> Any:
    if _is_ours(self):
        warn_if_left_on_hist(self.get_xgb_params())
    _continues_model.set(booster is not None)
    return _compat.stock_configure_fit(self, booster, *others, **options)


@functools.wraps(_compat.stock_create_dmatrix)
def create_dmatrix(self: XGBModel, ref: xgboost.DMatrix | None, **fields: Any) -> xgboost.DMatrix:
    if isinstance(fields.get("label"), _BinaryLabels):
        fields["label"] = fields["label"].labels

    def on_shards() -> xgboost.DMatrix:
        # Evaluation walks the trees over values, so bins would only be turned back into those.
        keeps_values = ref is not None or _may_need_values(self)
        kept: dict[str, Any] = {"keep_values": True} if keeps_values else {"max_bin": self.max_bin}
        given = fields | {"data": _with_levels_of(ref, fields["data"])}
        return ShardedDMatrix(**given, **kept, **_placement_of(self), nthread=self.n_jobs)

    def stock() -> xgboost.DMatrix:
        # A QuantileDMatrix of XGBoost's could not take the cuts of a ShardedDMatrix.
        if asks_for_shardwood(self) or isinstance(ref, ShardedDMatrix):
            return xgboost.DMatrix(
                **{k: to_host(v) for k, v in fields.items()}, nthread=self.n_jobs
            )
        if not _is_ours(self):
            return _compat.stock_create_dmatrix(self, ref, **fields)
        # XGBoost's own GPU code finds other cuts for a GPU array than for its copy on the host.
        is_on_gpu = (self.device or "").startswith(("cuda", "gpu"))
        convert = unwrap if is_on_gpu and xgboost.build_info()["USE_CUDA"] else to_host
        return _compat.stock_create_dmatrix(self, ref, **{k: convert(v) for k, v in fields.items()})

    return _on_shards_or_stock(self, on_shards, stock)


@_compat.deprecate_positional_args
@functools.wraps(_stock_fit_classifier)
def fit_classifier(self: xgboost.XGBClassifier, X: Any, y: Any, **options: Any) -> Any:
    if not (_is_ours(self) or runs_on_shardwood(self)):
        return _stock_fit_classifier(self, X, y, **options)
    labels = to_host(y)
    if _compat.keeps_base_matrices(self):
        labels = _BinaryLabels.wrap(labels)
    if options.get("eval_set"):
        # XGBoost builds no second matrix for a pair that is the training data itself.
        options["eval_set"] = [(a, labels if b is y else b) for a, b in options["eval_set"]]
    return _stock_fit_classifier(self, X, labels, **options)


@functools.wraps(_stock_apply)
def apply(self: XGBModel, X: Any, iteration_range: Any = None) -> np.ndarray:
    def on_shards() -> np.ndarray:
        booster = self.get_booster()
        rows = ShardedDMatrix(
            _with_levels_of(booster, X),
            keep_values=True,
            missing=self.missing,
            feature_types=self.feature_types,
            enable_categorical=self.enable_categorical,
            nthread=self.n_jobs,
            **_placement_of(self),
        )
        rounds = _compat.get_iteration_range(self, iteration_range)
        return booster.predict(rows, pred_leaf=True, iteration_range=rounds)

    return _on_shards_or_stock(self, on_shards, lambda: _stock_apply(self, X, iteration_range))

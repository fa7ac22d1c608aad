"""Work for child processes that must start with XGBoost alone. Nothing here imports the plugin."""

import ctypes
import hashlib
import pickle
import sys
from pathlib import Path

import numpy as np
import xgboost as xgb


def load_without_plugin(folder):
    predictions = {}
    for path in Path(folder).glob("*.model.*"):
        dtest = xgb.DMatrix(Path(folder) / f"{path.name.split('.')[0]}.rows")
        if path.suffix == ".pickle":
            booster = pickle.loads(path.read_bytes())
        else:
            booster = xgb.Booster(model_file=path)
        predictions[path.name] = booster.predict(dtest).tolist()
        booster.update(dtest, 3)
    assert "shardwood" not in sys.modules
    return predictions


def train_stock_boosters(with_plugin):
    if with_plugin:
        import shardwood
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 5))
    y = np.digitize(X[:, 0] + np.sin(3 * X[:, 1]), [-0.5, 0.5])
    results = []
    for params in [
        {},
        {"tree_method": "hist", "subsample": 0.7, "colsample_bynode": 0.5, "rate_drop": 0.3},
        {"tree_method": "hist", "objective": "multi:softprob", "num_class": 3},
        {"tree_method": "hist", "objective": "reg:absoluteerror", "eval_metric": ["mae", "mape"]},
        {"tree_method": "hist", "objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]},
        {"tree_method": "hist", "objective": "rank:ndcg", "eval_metric": ["ndcg@5", "auc"]},
        {"tree_method": "approx", "objective": "count:poisson"},
        {"tree_method": "exact", "n_gpus": 99, "n_shards": "many"},
        {"booster": "gblinear"},
    ]:
        group = [20] * 30 if "rank" in params.get("objective", "") else None
        dtrain = xgb.DMatrix(X, y, group=group)
        booster = xgb.train(params | {"nthread": 1}, dtrain, 4)
        outputs = [booster.save_raw(), pickle.dumps(booster), booster.predict(dtrain)]
        results.append([booster.eval(dtrain), *(hashlib.sha256(o).hexdigest() for o in outputs)])
    assert ("shardwood" in sys.modules) == with_plugin
    assert not with_plugin or not any(shardwood.stats().values())
    return results


def train_stock_on_gpu(with_plugin):
    import cupy

    X = cupy.asarray(np.random.default_rng(0).standard_normal((600, 5)))
    dtrain = xgb.QuantileDMatrix(X, X[:, 0] > X[:, 1] ** 2)
    params = {"device": "cuda", "objective": "binary:logistic", "subsample": 0.7}
    if with_plugin:
        import shardwood

        xgb.train(params | {"tree_method": "shard_hist"}, dtrain, 4)
    booster = xgb.train(params, dtrain, 4)
    assert not with_plugin or shardwood.stats()["trees_grown"] == 4
    outputs = [booster.save_raw(), booster.predict(dtrain), booster.inplace_predict(X).get()]
    return [booster.eval(dtrain), *(hashlib.sha256(o).hexdigest() for o in outputs)]


def try_import():
    """Import Shardwood. Return its ImportError or None, and how many trial runs it started."""
    commands = []
    sys.addaudithook(lambda event, call: event == "subprocess.Popen" and commands.append(call[1]))
    dtrain = xgb.DMatrix(np.eye(3), [0, 1, 2])
    try:
        import shardwood
    except ImportError as error:
        refusal = str(error)
    else:
        refusal = None
        xgb.train({"tree_method": "shard_hist", "n_gpus": 0}, dtrain, 2)
        assert shardwood.stats()["trees_grown"] == 2
    assert xgb.train({}, dtrain, 2).num_boosted_rounds() == 2  # XGBoost works in either case.
    return refusal, sum("shardwood._trial_job" in command for command in commands)


def try_import_as_version(*version):
    def report_version(*pointers):
        for pointer, part in zip(pointers, version, strict=True):
            ctypes.cast(pointer, ctypes.POINTER(ctypes.c_int))[0] = part

    # It still stands for the real function's address, by which the loader finds the library.
    report_version._as_parameter_ = xgb.core._LIB.XGBoostVersion
    xgb.core._LIB.XGBoostVersion = report_version
    return try_import()


def try_import_after_replacing_the_library(replacement):
    library = Path(xgb.core._LIB._name)
    library.unlink()
    if replacement:
        library.symlink_to(replacement)
    return try_import()


def switch_an_older_booster():
    rows = np.eye(9)
    dtrain = xgb.DMatrix(rows, np.arange(9))
    booster = xgb.train({}, dtrain, 2)
    before = booster.inplace_predict(rows)
    import shardwood

    booster.set_param(iter([("tree_method", "shard_hist"), ("n_gpus", 0)]))
    is_same = np.array_equal(booster.inplace_predict(rows), before)
    booster.update(dtrain, 2)
    trees = shardwood.stats()["trees_grown"]
    return {"trees_grown": trees, "rounds": booster.num_boosted_rounds(), "same": is_same}


def refit_estimators(path):
    models = pickle.loads(Path(path).read_bytes())
    rows = np.eye(4)
    for model in models:
        model.set_params(max_depth=2).predict(rows)
        model.fit(rows, np.arange(4))
    models[0].set_params(tree_method="exact")
    Path(path).write_bytes(pickle.dumps(models))
    assert "shardwood" not in sys.modules
    return [model.get_booster().num_boosted_rounds() for model in models]

"""Ray Train gives the bytes of one process, with only an import in the training function.

The training functions are nested, so that Ray sends their code and does not import this file.
"""

import ipaddress

import numpy as np
import pandas as pd
import psutil
import pytest
import ray.data
import ray.train
import xgboost as xgb
from ray.train.xgboost import RayTrainReportCallback, XGBoostTrainer

from manual import ROOT, examples_of

PARAMS = {"tree_method": "shard_hist", "n_gpus": 0}
# The rows of the manual's example.
X = np.random.default_rng(0).normal(size=(10_000, 5))
Y = X[:, 0] * X[:, 1]


def fit(function, n_workers, **options):
    scaling = ray.train.ScalingConfig(num_workers=n_workers)
    return XGBoostTrainer(function, scaling_config=scaling, **options).fit()


def bytes_of(result):
    return RayTrainReportCallback.get_model(result.checkpoint).save_raw()


def test_ray_listens_on_loopback_only():
    addresses = [
        ipaddress.ip_address(each.laddr.ip.removeprefix("::ffff:"))
        for process in [psutil.Process(), *psutil.Process().children(recursive=True)]
        for each in process.net_connections()
        if each.status == "LISTEN"
    ]
    assert addresses and all(address.is_loopback for address in addresses)
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]


def test_the_manuals_sampled_model_does_not_depend_on_the_workers():
    names = {"__name__": "__main__"}
    for example in examples_of(ROOT / "docs/ray.md", "ray"):
        exec(example.text, names)
    expected = xgb.train(PARAMS | {"subsample": 0.8}, xgb.DMatrix(X, Y), 10).save_raw()
    assert expected != xgb.train({"subsample": 0.8}, xgb.DMatrix(X, Y), 10).save_raw()
    assert names["booster"].save_raw() == expected
    assert bytes_of(fit(names["train_on_worker"], 3)) == expected


def test_ray_data_gives_the_model_and_the_metric_of_one_process():
    def train_on_worker():
        import shardwood

        table = ray.train.get_dataset_shard("train").materialize().to_pandas()
        matrix = xgb.DMatrix(table.drop(columns="y"), table.y)
        xgb.train(PARAMS, matrix, 5, evals=[(matrix, "all")], callbacks=[RayTrainReportCallback()])
        assert (shardwood.stats()["trees_grown"], matrix.num_row()) == (5, 5_000)

    features = pd.DataFrame(X).add_prefix("x")
    table = features.assign(y=Y)
    dataset = ray.data.from_pandas([table[:3_000], table[3_000:4_000], table[4_000:]])
    result = fit(train_on_worker, 2, datasets={"train": dataset})

    matrix, history = xgb.DMatrix(features, Y), {}
    expected = xgb.train(PARAMS, matrix, 5, evals=[(matrix, "all")], evals_result=history)
    assert bytes_of(result) == expected.save_raw()
    assert result.metrics["all-rmse"] == history["all"]["rmse"][-1]


def test_without_the_import_the_workers_refuse_the_tree_method():
    def train_on_worker():
        xgb.train(PARAMS, xgb.DMatrix(X, Y), 1)

    with pytest.raises(ray.train.TrainingFailedError, match="Invalid Input: 'shard_hist'"):
        fit(train_on_worker, 1)

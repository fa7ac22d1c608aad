"""Many rounds on 9 features, 5 of them categorical: one process's bytes, and flat memory."""

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

from callbacks import RecordStats
from frames import bytes_of
from shardwood.spark import SparkXGBClassifier

MIB = 2**20
LEVELS = [2, 5, 12, 33, 200]
TYPES = ["q"] * 4 + ["c"] * 5
PARAMS = {"n_gpus": 0, "learning_rate": 0.02, "subsample": 0.8, "max_cat_to_onehot": 4}


@pytest.mark.parametrize(
    ("n_rows", "rounds"),
    [
        (5_000, 60),
        pytest.param(500_000, 3_000, marks=[pytest.mark.slow, pytest.mark.timeout(3_600)]),
    ],
)
def test_memory_stays_flat(spark, tmp_path, n_rows, rounds):
    rng = np.random.default_rng(0)
    columns = [*rng.standard_normal((4, n_rows)), *(rng.integers(0, n, n_rows) for n in LEVELS)]
    features = pd.DataFrame({f"f{index}": values for index, values in enumerate(columns)})
    signal = features.f0 * features.f1 + np.sin(features.f7) + features.f8 % 3 - 1
    label = (signal + rng.standard_normal(n_rows) > 0).astype(int)
    recorder = RecordStats(rounds, tmp_path)
    model = SparkXGBClassifier(
        features_col=list(features),
        feature_types=TYPES,
        n_estimators=rounds,
        num_workers=2,
        callbacks=[recorder],
        verbose=False,
        **PARAMS,
    ).fit(spark.createDataFrame(features.assign(label=label)))

    params = PARAMS | {"tree_method": "shard_hist", "objective": "binary:logistic"}
    expected = xgb.train(
        params, xgb.DMatrix(features, label, feature_types=TYPES), rounds
    ).save_raw()
    assert bytes_of(model) == expected
    assert len(recorder.read()) == 2
    for rank, (early, late) in enumerate(recorder.read()):
        for name in ("bytes_held", "resident"):
            print(
                f"Worker {rank}, {name}: {early[name] / MIB:.1f}, then {late[name] / MIB:.1f} MiB"
            )
        assert late["trees_grown"] - early["trees_grown"] == rounds - 1 - rounds // 10
        assert late["bytes_held"] <= early["bytes_held"] + MIB
        assert late["resident"] <= early["resident"] + 2 * len(expected) + 16 * MIB
    print(f"The model has {len(expected) / MIB:.1f} MiB.")

"""Writes the files of this folder. README.md says under which Shardwood and XGBoost."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost as xgb

import shardwood

FOLDER = Path(__file__).parent

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.integers(0, 40, (120, 3)).astype(float), columns=["a", "b", "c"])
X["k"] = pd.Categorical(rng.choice(["ash", "elm", "fir"], len(X)))
score = X["a"] - X["b"] + 15 * (X["k"] == "elm") + rng.normal(0, 5, len(X))
label = (score > 5).astype(int)

where = {"tree_method": "shard_hist", "n_gpus": 0, "max_depth": 2, "subsample": 0.75}
own = {"n_shards": 4, "bootstrap": True, "shard_timeout": 41}
booster = xgb.train(where | own | {"objective": "binary:logistic"}, xgb.DMatrix(X, label), 3)
classifier = shardwood.XGBClassifier(
    n_estimators=3, eval_metric=["auc", "error"], monotone_constraints={"a": 1}, **where, **own
).fit(X, label)
regressor = xgb.XGBRegressor(n_estimators=3, **where, **own).fit(X, label)

booster.save_model(FOLDER / "booster.ubj")
(FOLDER / "config.json").write_text(booster.save_config())
stored = {"booster": booster, "own_classifier": classifier, "xgboost_regressor": regressor}
for name, each in stored.items():
    (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(each, protocol=4))
X.assign(
    label=label,
    booster=booster.inplace_predict(X),
    own_classifier=classifier.predict_proba(X)[:, 1],
    xgboost_regressor=regressor.predict(X),
).to_csv(FOLDER / "rows.csv", index=False)

"""What the child process of _trial.py runs.

It prints the identity of its libxgboost, and a hash of results that are the same on every machine
and under every patch release.
"""

import hashlib
import sys
from collections.abc import Iterator

import numpy as np
import xgboost

from ._elf import LoadedLibrary
from ._introspection import stats
from ._library import LIBRARY, XGBOOST_LIBRARY, check_call, message_of

_ROUNDS = 3
_PARAMS = {"tree_method": "shard_hist", "n_gpus": 0, "nthread": 1, "max_cat_to_onehot": 4}


def _results() -> Iterator[bytes]:
    """Pass matrices, models, metrics and predictions between XGBoost and the adapter."""
    # Small whole numbers, so that no sketch has to choose between cuts.
    X = (np.arange(2000).reshape(500, 4) ** 2 % 251 % [23, 17, 11, 7]).astype(np.float32)
    label, weight = X[:, 0] - 3 * (X[:, 3] % 3), 1 + X[:, 1] % 2
    X[::9, 0] = np.nan
    trees_before = stats()["trees_grown"]
    for kind in (xgboost.DMatrix, xgboost.QuantileDMatrix):
        matrix = kind(X, label, weight=weight, feature_types=[*"qqqc"], enable_categorical=True)
        booster = xgboost.train(_PARAMS, matrix, _ROUNDS)
        yield booster.eval(matrix).encode()
        yield booster.predict(matrix).tobytes()
        yield booster.predict(matrix, pred_contribs=True).tobytes()
        yield booster.inplace_predict(X).tobytes()
        # A loaded model is predicted by XGBoost itself, which thus reads the trees that we wrote.
        loaded = xgboost.Booster(model_file=booster.save_raw())
        yield loaded.predict(matrix, pred_leaf=True).tobytes()
    yield str(stats()["trees_grown"] - trees_before).encode()


def hash_of_results() -> str:
    return hashlib.sha256(b"".join(_results())).hexdigest()


def main() -> None:
    try:
        # First, because anything else might corrupt memory if a size differs.
        check_call(LIBRARY.ShardwoodCheckClassSizes())
        digest = hash_of_results()
    except xgboost.core.XGBoostError as error:
        sys.exit(" ".join(message_of(error).split()))  # The parent reports the last line.
    print(LoadedLibrary(XGBOOST_LIBRARY.XGBoostVersion).identity, digest)


if __name__ == "__main__":
    main()

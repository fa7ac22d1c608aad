"""One training that grows from 1 to 4 shards and shrinks again, and still gives the same model."""

import sys
from typing import Any

import xgboost as xgb
from sklearn.datasets import make_friedman1

import shardwood

SHARD_COUNTS = [1, 2, 3, 4, 3, 2, 1]
ROUNDS_EACH = 5


def on_shards(n_shards: int) -> dict[str, Any]:
    """A GPU for each shard, as far as there are GPUs. Without any, the CPU."""
    n_gpus = min(n_shards, shardwood.visible_gpus())
    return {"tree_method": "shard_hist", "n_gpus": n_gpus, "n_shards": n_shards}


class Reshard(xgb.callback.TrainingCallback):
    def __init__(self, dtrain: xgb.DMatrix) -> None:
        super().__init__()
        self.dtrain = dtrain

    def before_iteration(self, model: xgb.Booster, epoch: int, evals_log: Any) -> bool:
        if epoch % ROUNDS_EACH == 0:
            model.set_param(on_shards(SHARD_COUNTS[epoch // ROUNDS_EACH]))
        return False

    def after_iteration(self, model: xgb.Booster, epoch: int, evals_log: Any) -> bool:
        if (epoch + 1) % ROUNDS_EACH == 0:
            shards = " ".join(
                f"{shard['device']}[{shard['begin']}:{shard['end']}]"
                for shard in shardwood.placement(self.dtrain)
            )
            print(f"round {epoch + 1:>2}  test RMSE {evals_log['test']['rmse'][-1]:.4f}  {shards}")
        return False


def main() -> None:
    X, y = make_friedman1(n_samples=72_000, noise=1, random_state=0)
    dtrain, dtest = xgb.DMatrix(X[:60_000], y[:60_000]), xgb.DMatrix(X[60_000:], y[60_000:])
    params = on_shards(1) | {"subsample": 0.8}
    rounds = len(SHARD_COUNTS) * ROUNDS_EACH

    moved = xgb.train(
        params,
        dtrain,
        rounds,
        evals=[(dtest, "test")],
        verbose_eval=False,
        callbacks=[Reshard(dtrain)],
    )
    stats = shardwood.stats()
    print(f"\nRe-shards of the two matrices: {stats['reshards']}. Sketches: {stats['sketches']}.")

    if moved.save_raw() != xgb.train(params, dtrain, rounds).save_raw():
        sys.exit("The model differs from that of one shard. This is a bug in Shardwood.")
    print("The model is that of a training that stayed on one shard, byte for byte.")


if __name__ == "__main__":
    main()

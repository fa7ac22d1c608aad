"""Times Shardwood's predictor beside stock XGBoost's, on the same models, rows and device.

Each runs in its own process, and stock's does not import Shardwood. Only --in-turns differs.
"""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xgboost as xgb

import workloads
from timing import stock_parameters


class Case(NamedTuple):
    model: str
    rows: int
    call: str  # "cupy" or "numpy" for inplace_predict, or else an option of predict


CASES = {
    "1M rows, CuPy": Case("higgs", 1_000_000, "cupy"),
    "1M rows, NumPy": Case("higgs", 1_000_000, "numpy"),
    "1,000 rows, CuPy": Case("higgs", 1000, "cupy"),
    "1,000 rows, NumPy": Case("higgs", 1000, "numpy"),
    "One row, CuPy": Case("higgs", 1, "cupy"),
    "One row, NumPy": Case("higgs", 1, "numpy"),
    "Contributions, 20,000 rows": Case("higgs", 20_000, "pred_contribs"),
    "Interactions, 2,000 rows": Case("higgs", 2000, "pred_interactions"),
    "Categorical, CuPy": Case("categorical", 1_000_000, "cupy"),
    "Categorical, NumPy": Case("categorical", 1_000_000, "numpy"),
    "10 classes, CuPy": Case("classes", 1_000_000, "cupy"),
    "10 classes, NumPy": Case("classes", 1_000_000, "numpy"),
    "Forest of depth 10, CuPy": Case("shallow", 1_000_000, "cupy"),
    "Forest of depth 10, NumPy": Case("shallow", 1_000_000, "numpy"),
    "Forest of any depth, CuPy": Case("deep", 1_000_000, "cupy"),
    "Forest of any depth, NumPy": Case("deep", 1_000_000, "numpy"),
}


def prepare(folder: Path, args: argparse.Namespace) -> None:
    """Write each model, and the rows that it is to predict."""
    from sklearn.ensemble import RandomForestClassifier

    import shardwood

    def boost(name: str, rows: Any, dtrain: xgb.DMatrix, params: Any, rounds: int) -> None:
        where = {"tree_method": "shard_hist", "n_gpus": int(args.device == "cuda")}
        xgb.train(params | where, dtrain, rounds).save_model(folder / f"{name}.ubj")
        np.save(folder / f"{name}.npy", rows)

    X, y, params = workloads.make("categorical", scale=args.scale / 5 * 1.001)
    types = workloads.matrix_arguments("categorical", len(X))
    boost("categorical", X, xgb.DMatrix(X, y, **types), params, 500)
    X, y, params = workloads.make("higgs", scale=args.scale / 11 * 1.001)
    boost("higgs", X, xgb.DMatrix(X, y), params, 500)
    classes = (X[:, :10] + X[:, 10:20] * X[:, 18:28]).argmax(axis=1)
    params |= {"objective": "multi:softprob", "num_class": 10}
    boost("classes", X, xgb.DMatrix(X, classes), params, 50)
    X = np.c_[X, np.random.default_rng(1).standard_normal((len(X), 2), dtype=np.float32)]
    for name, depth in (("shallow", 10), ("deep", None)):
        forest = RandomForestClassifier(100, max_depth=depth, n_jobs=-1, random_state=0)
        forest.fit(X[: args.forest_rows], y[: args.forest_rows])
        shardwood.from_sklearn(forest).save_model(folder / f"{name}.ubj")
        np.save(folder / f"{name}.npy", X)


def measure(call: Callable[[], Any], repeats: int) -> tuple[list[float], Any]:
    """Return milliseconds for each call after the first, and a result. Quick calls get more."""
    result = call()
    times: list[float] = []
    while len(times) < repeats or sum(times) < 100:
        start = time.perf_counter()
        call()
        times.append(1e3 * (time.perf_counter() - start))
    return times, result


class NvForest:
    """NVIDIA's nvForest, behind the one method of a booster that the CuPy cases call."""

    def __init__(self, path: Path) -> None:
        import nvforest

        self.tuned = functools.cache(
            lambda rows: nvforest.load_model(str(path), device="gpu").optimize(batch_size=rows)
        )

    def inplace_predict(self, X: Any) -> Any:
        forest = self.tuned(len(X))
        return getattr(forest, "predict_proba", forest.predict)(X)


def make_call(booster: Any, X: np.ndarray, call: str) -> Callable[[], Any]:
    if call == "numpy":
        return functools.partial(booster.inplace_predict, X)
    if call != "cupy":
        options: dict[str, Any] = {call: True}
        return functools.partial(booster.predict, xgb.DMatrix(X), **options)
    import cupy

    on_gpu = cupy.asarray(X)

    def predict() -> Any:
        result = booster.inplace_predict(on_gpu)
        cupy.cuda.runtime.deviceSynchronize()
        return result

    return predict


def rows_of(case: Case, X: np.ndarray, scale: float) -> np.ndarray:
    return X[: case.rows if case.rows <= 1000 else max(1, round(case.rows * scale))]


def contend(folder: Path, args: argparse.Namespace) -> None:
    params: dict[str, Any] = {}
    if args.contender == "stock":
        params = stock_parameters(args.device)
    elif args.contender == "shardwood":
        import shardwood  # noqa: F401

        params = {"tree_method": "shard_hist", "n_gpus": int(args.device == "cuda")}

    @functools.cache
    def load(model: str) -> tuple[Any, np.ndarray]:
        if args.contender == "nvforest":
            return NvForest(folder / f"{model}.ubj"), np.load(folder / f"{model}.npy")
        booster = xgb.Booster(model_file=folder / f"{model}.ubj")
        booster.set_param({**params, "verbosity": 0})
        return booster, np.load(folder / f"{model}.npy")

    timings, results = {}, {}
    for name, case in CASES.items():
        if case.call == "cupy" and args.device == "cpu":
            continue
        if case.call != "cupy" and args.rival == ["nvforest"]:
            continue
        booster, X = load(case.model)
        X = rows_of(case, X, args.scale)
        times, result = measure(make_call(booster, X, case.call), args.repeats)
        timings[name] = {"rows": len(X), "ms": statistics.median(times), "least_ms": min(times)}
        results[name] = result.get() if case.call == "cupy" else result
    (folder / f"{args.contender}.json").write_text(json.dumps(timings))
    np.savez(folder / args.contender, **results)


def difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    """nvForest gives even a single output a second axis."""
    return float(np.abs(ours - (theirs if theirs.ndim == ours.ndim else theirs[:, -1])).max())


def compare(folder: Path, rival: str, args: argparse.Namespace) -> dict[str, Any]:
    timings, results = {}, {}
    for contender in ("shardwood", rival):
        environment = os.environ | {"SHARDWOOD_IMPORT": "0"}  # This process has imported it.
        if contender == "stock" and args.stock_pythonpath:
            environment["PYTHONPATH"] = args.stock_pythonpath
        command = [sys.executable, *sys.argv, f"--contender={contender}", f"--folder={folder}"]
        command.append(f"--rival={rival}")
        subprocess.run(command, env=environment, check=True)
        timings[contender] = json.loads((folder / f"{contender}.json").read_text())
        results[contender] = np.load(folder / f"{contender}.npz")
    return {
        name: {
            "shardwood": ours,
            "rival": timings[rival][name],
            "speed_up": timings[rival][name]["ms"] / ours["ms"],
            "difference": difference(results["shardwood"][name], results[rival][name]),
        }
        for name, ours in timings["shardwood"].items()
    }


def compare_in_turns(folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    """Alternate the two in this process, so that a busy machine slows both alike."""
    report = {}
    for name, case in CASES.items():
        if case.call == "cupy":
            continue
        X = rows_of(case, np.load(folder / f"{case.model}.npy"), args.scale)
        calls = []
        for params in ({"tree_method": "shard_hist", "n_gpus": 0}, stock_parameters("cpu")):
            booster = xgb.Booster(model_file=folder / f"{case.model}.ubj")
            booster.set_param({**params, "verbosity": 0})
            calls.append(make_call(booster, X, case.call))
        results = [call() for call in calls]
        turns = [
            [timeit.timeit(call, timer=time.process_time, number=1) for call in calls]
            for _ in range(args.repeats)
        ]
        ours, theirs = 1e3 * np.median(turns, axis=0)
        report[name] = {
            "shardwood": {"rows": len(X), "ms": ours},
            "rival": {"rows": len(X), "ms": theirs},
            "speed_up": theirs / ours,
            "difference": difference(*results),
        }
    return report


def print_table(rival: str, report: dict[str, Any]) -> None:
    print(f"| Case | Rows | {rival}, ms | Shardwood, ms | Speed-up | Largest difference |")
    print("|---|---|---|---|---|---|")
    for name, row in report.items():
        print(
            f"| {name} | {row['rival']['rows']} | {row['rival']['ms']:.3f} | "
            f"{row['shardwood']['ms']:.3f} | {row['speed_up']:.1f}x | {row['difference']:.0e} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--rival", choices=["stock", "nvforest"], default=["stock"], nargs="+")
    parser.add_argument("--scale", type=float, default=1.0, help="a factor for the large cases")
    parser.add_argument("--forest-rows", type=int, default=100_000, help="to fit the forests on")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--stock-pythonpath", help="a folder with another XGBoost for the baseline")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    parser.add_argument(
        "--in-turns", action="store_true", help="one process, CPU time; for --device cpu"
    )
    parser.add_argument("--contender", help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.in_turns and (args.device != "cpu" or args.rival != ["stock"] or args.stock_pythonpath):
        parser.error("--in-turns needs --device cpu, and this XGBoost as the rival")
    if args.contender:
        contend(args.folder, args)
        return
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder), args)
        reports = {}
        for rival in args.rival:
            reports[rival] = (
                compare_in_turns(Path(folder), args)
                if args.in_turns
                else compare(Path(folder), rival, args)
            )
            print_table(rival, reports[rival])
    if args.json:
        result = reports if len(reports) > 1 else reports[args.rival[0]]
        args.json.write_text(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()

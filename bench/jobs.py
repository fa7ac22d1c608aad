"""Times whole jobs on stock XGBoost, with the import and the parameter, and under the accelerator.

Each job runs in a new process for each of the three, on the same device.
"""

import argparse
import gc
import importlib
import json
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import xgboost as xgb

from job_scripts import JOBS, Setting
from timing import stock_parameters, timed, watch_gpu_memory

WAYS = ("stock", "import", "accelerator")
MB = 1e6
type Result = dict[str, float]


def peak_host_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def measure(name: str, way: str, device: str, scale: float) -> Result:
    params = stock_parameters(device) | {"max_cat_to_onehot": 4}
    if way == "import":
        importlib.import_module("shardwood")
        params["tree_method"] = "shard_hist"
    arrays = importlib.import_module("cupy" if device == "cuda" else "numpy")
    xgb.train(params, xgb.DMatrix(np.eye(64), np.arange(64)), 2)  # Starts CUDA.
    work = JOBS[name](Setting(params, arrays, scale))
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak of making the data.

    if device == "cpu":
        result = {"seconds": timed(work)[0], "host_mb": peak_host_bytes() / MB}
    else:
        taken = watch_gpu_memory()
        result = {"seconds": timed(work)[0], "host_mb": peak_host_bytes() / MB}
        if way != "import":
            # Watching the GPU's memory slows the job, so it runs once more for that.
            with taken:
                work()
            result["gpu_mb"] = float(taken.peak) / MB
    is_used = "shardwood" in sys.modules and sys.modules["shardwood"].stats()["trees_grown"] > 2
    if is_used != (way != "stock"):
        raise SystemExit(f"{name}: Shardwood has{'' if is_used else ' not'} run the way '{way}'.")
    return result


def in_new_process(name: str, way: str, args: argparse.Namespace) -> Result:
    start = ["-m", "shardwood.accel"] if way == "accelerator" else []
    options = [f"--way={way}", f"--device={args.device}", f"--scale={args.scale}"]
    environment = os.environ | {"SHARDWOOD_IMPORT": "0", "SHARDWOOD_ACCEL": "0"}
    command = [sys.executable, *start, __file__, name, *options]
    return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])


def compare(args: argparse.Namespace) -> None:
    print(f"Stock is XGBoost {xgb.__version__}. Memory is stock's, then the accelerator's.\n")
    print(
        "| Job | Stock, s | Import, s | Accelerator, s | Speed-up | Host peak, MB | GPU peak, MB |"
    )
    print("|---" * 7 + "|")
    speed_ups, results = [], {}
    for name in args.jobs:
        results[name] = {way: in_new_process(name, way, args) for way in WAYS}
        stock, imported, accelerated = results[name].values()
        speed_ups.append(stock["seconds"] / accelerated["seconds"])
        cells = [f"{each['seconds']:.2f}" for each in (stock, imported, accelerated)]
        cells.append(f"{speed_ups[-1]:.1f}x")
        for key in ("host_mb", "gpu_mb"):
            cells.append(f"{stock[key]:.0f}, {accelerated[key]:.0f}" if key in stock else "")
        print("|", " | ".join([name, *cells]), "|", flush=True)
    print(f"\nThe geometric mean of the speed-ups is {statistics.geometric_mean(speed_ups):.2f}.")
    if args.json:
        args.json.write_text(json.dumps({"xgboost": xgb.__version__, "jobs": results}, indent=2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), metavar="JOB")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--scale", type=float, default=1.0, help="a factor for the rows")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    parser.add_argument("--way", choices=WAYS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.jobs) - set(JOBS):
        parser.error(f"unknown jobs {sorted(unknown)}: choose from {list(JOBS)}")
    if args.way:
        print(json.dumps(measure(args.jobs[0], args.way, args.device, args.scale)))
    else:
        compare(args)


if __name__ == "__main__":
    main()

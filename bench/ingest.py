"""Times the whole fit, matrix included, beside stock XGBoost on the same GPU.

It also measures memory, streaming from the host, and growth with the rows. Each contender runs
ingest_parts.py in its own process, and stock's does not import Shardwood.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

FITS = ["higgs", "airline", "epsilon", "bosch", "year"]
PARTS = ["fit", "streaming", "external", "scaling"]
HUGE_PARTS = ["cells", "rows"]


def run(part: str, args: argparse.Namespace, stock: bool = False) -> list[dict[str, Any]]:
    environment = dict(os.environ)
    if stock and args.stock_pythonpath:
        environment["PYTHONPATH"] = args.stock_pythonpath
    command = [sys.executable, str(Path(__file__).with_name("ingest_parts.py")), part]
    command += [str(args.scale), *args.workloads]
    output = subprocess.check_output(command, env=environment, text=True)
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def print_table(title: str, rows: list[dict[str, Any]]) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row))
    print(f"\n{title}\n\n| {' | '.join(names)} |\n{'|---' * len(names)}|")
    for row in rows:
        cells = (row.get(name, "") for name in names)
        print("|", " | ".join(f"{c:.4g}" if isinstance(c, float) else str(c) for c in cells), "|")
    sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=FITS, default=FITS)
    parser.add_argument("--parts", nargs="*", choices=PARTS + HUGE_PARTS, default=PARTS)
    parser.add_argument("--huge", action="store_true", help="also 2^32 cells, and 2^31 rows")
    parser.add_argument("--scale", type=float, default=1.0, help="a factor for the rows")
    parser.add_argument("--stock-pythonpath", help="a folder with another XGBoost for the baseline")
    args = parser.parse_args()
    for part in args.parts + HUGE_PARTS * args.huge:
        ours = run(part, args)
        print_table(part, ours)
        if part == "fit":
            stock = run("stock", args, stock=True)
            for a, b in zip(ours, stock, strict=True):
                b["our_speed_up"] = b["fit_s"] / a["fit_s"]
            print_table("fit, with stock XGBoost", stock)
        if part == "external":
            print_table("external, with stock XGBoost", run("stock_external", args, stock=True))


if __name__ == "__main__":
    main()

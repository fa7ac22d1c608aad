"""Runs a script or a module as Python would, with XGBoost's `hist` on Shardwood."""

import argparse
import os
import runpy
import sys

from . import install


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m shardwood.accel",
        usage="%(prog)s [--report] (script | -m module) [argument ...]",
        description=__doc__,
        allow_abbrev=False,
    )
    parser.add_argument("--report", action="store_true", help="print what ran where, at the end")
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="its name, and its arguments")
    options = parser.parse_args()
    if not options.program:
        parser.error("name a script, or a module after -m")
    name = options.program[0]
    if not options.is_module and not os.path.exists(name):
        parser.error(f"there is no file '{name}'")

    install(report=options.report)
    sys.argv = options.program
    if options.is_module:
        runpy.run_module(name, run_name="__main__", alter_sys=True)
        return
    # Python has put the working folder first on its path. A script has its own folder there.
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(name))
    runpy.run_path(os.path.abspath(name), run_name="__main__")


if __name__ == "__main__":
    main()

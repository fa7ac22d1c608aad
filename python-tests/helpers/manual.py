"""Reads and runs the examples of the manual. CONTRIBUTING.md says how a page marks them."""

import dataclasses
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCE = re.compile(r"^(?:<!-- needs: (\w+) -->\n+)?```(\S*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# Other commands install or build something, or take minutes.
_RUNS_A_SCRIPT = re.compile(r"(\w+=\S+ )*python (-m shardwood\.accel (--report )?)?\w+\.py\b.*")


@dataclasses.dataclass
class Block:
    needs: str
    language: str
    text: str

    def is_example(self):
        if self.language == "sh":
            return all(map(_RUNS_A_SCRIPT.fullmatch, self.text.splitlines()))
        return self.language == "python"

    def as_python(self):
        if self.language == "sh":
            return f"shell({self.text!r})"
        if self.text.startswith("%"):
            return f"save('cell.ipy', {self.text + _PROOF!r})\nshell('python -m IPython cell.ipy')"
        if file := re.match(r"# (\w+\.py)\b", self.text):
            return f"save({file[1]!r}, {self.text!r})"
        return self.text + "\nran_here = True"


# A command starts as from a user's shell, whatever the page has imported by then. Dask's workers
# run the script again, under another name.
_PRELUDE = """
import os as _os, pathlib as _pathlib, subprocess as _subprocess
_ENVIRONMENT, ran_here = dict(_os.environ), False
def save(name, text):
    _pathlib.Path(name).write_text(text)
def shell(commands):
    if __name__ == "__main__":
        _subprocess.run(["bash", "-ec", commands], env=_ENVIRONMENT, check=True)
"""
_PROOF = """
import shardwood
assert shardwood.stats()["trees_grown"] + shardwood.stats()["rows_predicted"] > 0
"""


def blocks_of(page):
    return [Block(*found) for found in FENCE.findall(page.read_text())]


def examples_of(page, *needs):
    return [each for each in blocks_of(page) if each.is_example() and each.needs in needs]


def pages_that_need(needs):
    return [page for page in PAGES if examples_of(page, needs)]


def run_examples(page, needs, folder):
    """Run a page's plain examples and those that need `needs`, in order. Return all they print."""
    parts = [each.as_python() for each in examples_of(page, "", needs)]
    proof = f"if __name__ == '__main__' and ran_here:\n    exec({_PROOF!r})"
    (folder / "page.py").write_text("\n".join([_PRELUDE, *parts, proof]))
    environment = {name: v for name, v in os.environ.items() if name != "SHARDWOOD_IMPORT"} | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "IPYTHONDIR": str(folder / "ipython"),
    }
    child = subprocess.run(
        [sys.executable, "page.py"],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert child.returncode == 0, child.stdout
    if any(each.language == "sh" and "--report" in each.text for each in examples_of(page, "")):
        assert re.search(r"\d  rounds +Shardwood", child.stdout), child.stdout
    return child.stdout

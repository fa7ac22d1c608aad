"""Every Python example of the manual runs, and every link in it leads somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)

# What the examples take as given.
GIVEN = """
import numpy as np, xgboost
from sklearn.ensemble import RandomForestClassifier

X, X_valid = np.random.default_rng(0).normal(size=(2, 500, 4))
y, y_valid = X[:, 0] > 0, X_valid[:, 0] > 0
xgboost.train({}, xgboost.DMatrix(X, y), 3).save_model("model.ubj")

class Batches(xgboost.DataIter):
    done = False
    def reset(self):
        self.done = False
    def next(self, input_data):
        if self.done:
            return False
        input_data(data=X, label=y)
        self.done = True
        return True

batches = Batches()
"""
PROOF = """
if __name__ == "__main__":
    assert shardwood.stats()["trees_grown"] + shardwood.stats()["rows_predicted"] > 0
"""


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda p: p.name
)
def test_the_examples_run(page, tmp_path):
    examples = EXAMPLE.findall(page.read_text())
    (tmp_path / "example.py").write_text("\n".join([GIVEN, *examples, PROOF]))
    child = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True, timeout=240
    )
    assert child.returncode == 0, child.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"

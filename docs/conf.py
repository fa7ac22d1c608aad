"""Sphinx's settings for `make docs`."""

import re
import tomllib
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]

project = html_title = "Shardwood"
release = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]
html_theme = "furo"
html_theme_options = {"light_css_variables": {"code-font-size": "0.73rem"}}  # For 100 columns.
html_show_copyright = False
html_copy_source = False
myst_heading_anchors = 3

default_role = "code"
autodoc_member_order = "groupwise"
maximum_signature_line_length = 88
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

# These files belong in the repository's root, and are pages of the site too.
_ROOT_PAGES = {"README.md": "index", "CHANGELOG.md": "changelog", "CONTRIBUTING.md": "contributing"}


def _join_root_pages(_: Any, page: str, source: list[str]) -> None:
    """Put a root file's text into its page, and let links from and to it fit the site."""
    text = source[0]
    for file, name in _ROOT_PAGES.items():
        if page == name:
            text = (ROOT / file).read_text().replace("](docs/", "](") + "\n" + text
    for file, name in _ROOT_PAGES.items():
        text = re.sub(rf"\]\((\.\./)?{re.escape(file)}", f"]({name}.md", text)
    source[0] = text.replace("](LICENSE)", "](../LICENSE)")


def _shorten_inherited(_: Any, what: str, name: str, item: Any, __: Any, lines: list[str]) -> None:
    """XGBoost's docstrings link into its own manual, so keep only their first sentence."""
    if what == "method" and item.__module__.startswith("xgboost."):
        first = re.split(r"\.\s|\.$|\n\n", "\n".join(lines))[0].replace("\n", " ")
        lines[:] = [f"{first}. The parameters are XGBoost's.", ""]


def _shorten_repeated(_: Any, __: str, name: str, *found: Any) -> tuple[str, None] | None:
    """XGBoost's forty parameters are the same in every estimator, so list them for only one."""
    *_, signature, _ = found
    is_repeated = "max_cat_threshold" in (signature or "") and name != "shardwood.XGBClassifier"
    return ("(**parameters)", None) if is_repeated else None


def _is_generated(_: Any, __: str, name: str, *___: Any) -> bool | None:
    """scikit-learn adds such a method for each one that takes metadata."""
    return True if re.fullmatch(r"set_\w+_request", name) else None


def setup(app: Any) -> None:
    app.connect("autodoc-process-docstring", _shorten_inherited, priority=400)  # Before Napoleon.
    app.connect("autodoc-process-signature", _shorten_repeated)
    app.connect("autodoc-skip-member", _is_generated)
    app.connect("source-read", _join_root_pages)

"""The manual's examples run, its links lead somewhere, and its lists are complete."""

import re

import pytest

import shardwood
from manual import FENCE, PAGES, ROOT, blocks_of, pages_that_need, run_examples
from shardwood import _patches
from shardwood._portable import OWN_PARAMETERS

DOCS = ROOT / "docs"


def for_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@for_pages(pages_that_need(""))
def test_the_examples_run(page, tmp_path):
    run_examples(page, "", tmp_path)


@pytest.mark.gpu
@for_pages(pages_that_need("gpu"))
def test_the_examples_with_gpu_arrays_run(page, tmp_path):
    pytest.importorskip("cupy")
    run_examples(page, "gpu", tmp_path)


def test_no_example_escapes_the_tests():
    marked = {(block.needs, page.name) for page in PAGES for block in blocks_of(page)}
    others = {(needs, name) for needs, name in marked if needs not in ("", "gpu", "integrations")}
    assert others == {("spark", "spark.md"), ("ray", "ray.md")}
    languages = {block.language for page in PAGES for block in blocks_of(page)}
    assert languages <= {"python", "sh", "text", "cmake", "{toctree}", "{eval-rst}"}


@for_pages(PAGES)
def test_the_make_targets_exist(page):
    targets = re.search(r"^\.PHONY: (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1]
    named = re.findall(r"(?:^|`)make ([a-z][\w-]*)", "".join(code_in(page)), re.MULTILINE)
    assert set(named) <= set(targets.split())


def code_in(page):
    commands = [block.text for block in blocks_of(page) if block.language == "sh"]
    return commands + re.findall(r"`[^`\n]+`", prose_of(page))


def prose_of(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@for_pages(PAGES)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def missing_from(page, names):
    text = (DOCS / page).read_text()
    return [name for name in names if not re.search(rf"\b{name}\b", text)]


def test_every_parameter_and_counter_is_listed():
    assert not missing_from("parameters.md", [*OWN_PARAMETERS, *shardwood.stats()])


def test_every_public_name_is_in_the_reference():
    assert not missing_from("api.md", shardwood.__all__)


def test_everything_that_the_import_replaces_is_listed():
    assert not missing_from(
        "changes-to-xgboost.md", [name for _, name, _ in _patches._REPLACEMENTS]
    )

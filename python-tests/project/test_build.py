"""The build stops for what would otherwise go wrong later, and the packages agree with it."""

import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

import shardwood
from shardwood import _abi

ROOT = Path(__file__).resolve().parents[2]


def cmake(*arguments):
    """Return CMake's errors on one line, or None if it succeeds."""
    if not shutil.which("cmake"):
        pytest.skip("CMake is not on the PATH")
    child = subprocess.run(["cmake", *arguments], capture_output=True, text=True)
    return " ".join(child.stderr.split()) if child.returncode else None


@pytest.fixture
def check_statics(tmp_path):
    def check(source):
        target = tmp_path / "adapter.o"
        command = ["g++", "-std=c++20", "-fPIC", "-fvisibility=hidden", "-xc++", "-c", "-", "-o"]
        subprocess.run([*command, target], input=source, text=True, check=True)
        return cmake("-DNM=nm", f"-DOBJECTS={target}", "-P", ROOT / "cmake/check_statics.cmake")

    return check


@pytest.mark.parametrize("namespace", ["xgboost", "xgboost::common", "dmlc", "enc"])
@pytest.mark.parametrize(
    ("declaration", "use"),
    [
        ("inline int counter = 1;", "counter"),
        ("static int counter;", "counter"),
        ("template <class T> T& Get() { static T counter; return counter; }", "Get<int>()"),
        ("inline int& Get() { thread_local int counter = 1; return counter; }", "Get()"),
        ("struct S { int& Get() const { static int counter; return counter; } };", "S{}.Get()"),
    ],
)
def test_a_copy_of_a_variable_of_xgboosts_fails_the_build(
    check_statics, namespace, declaration, use
):
    errors = check_statics(
        f"namespace {namespace} {{ {declaration} }} int Use() {{ return ++{namespace}::{use}; }}"
    )
    assert re.search(r"adapter\.o: _Z\w*7counter.*declare the variable extern", errors)


def test_constants_and_our_own_variables_pass(check_statics):
    source = """
    namespace xgboost {
    struct Base { virtual ~Base() = default; };
    inline char const* const kNames[] = {"a", "b"};
    extern int counter;
    }
    namespace shardwood { xgboost::Base base; int counter = 1; }
    char const* Use(int i) { return xgboost::kNames[i + xgboost::counter]; }
    """
    assert check_statics(source) is None


def test_the_c_library_refuses_an_xgboost_with_hidden_symbols(other_xgboost, tmp_path):
    library = other_xgboost("3.4") / "xgboost/lib/libxgboost.so"
    options = [f"-DXGBOOST_LIBRARY={library}", "-DCMAKE_CUDA_COMPILER=NOTFOUND"]
    errors = cmake("-S", ROOT, "-B", tmp_path, *options)
    assert re.search("hides its C.. symbols.*Set XGBOOST_LIBRARY to .* xgboost-cpu", errors)


def test_the_packages_ask_for_the_releases_that_have_an_adapter():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    recipe = (ROOT / "conda/meta.yaml").read_text()
    built = re.findall(r"xgboost_release\((\d+)\.(\d+)", (ROOT / "CMakeLists.txt").read_text())
    assert [(int(major), int(minor)) for major, minor in built] == _abi.releases()
    assert f"xgboost{_abi.version_range()}" in project["dependencies"]
    assert f"py-xgboost {_abi.version_range()}\n" in recipe
    assert project["version"] == shardwood.__version__
    assert f'version: "{shardwood.__version__}"' in recipe

"""A pytest plugin that runs any XGBoost test on Shardwood: ``pytest -p shardwood.testing``.

Every booster that asks for ``hist``, or for no tree method, gets ``shard_hist``. The summary says
how many tests really grew trees with it.
"""

import contextlib
import dataclasses
import json
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any

import pytest
import xgboost

from ._introspection import stats, visible_gpus

__all__ = ["Replacement", "replace_hist"]

type Pairs = list[tuple[str, Any]]

_REPLACED = {
    "tree_method": {"hist": "shard_hist", "auto": "shard_hist"},
    "updater": {"grow_quantile_histmaker": "grow_shard_hist", "grow_gpu_hist": "grow_shard_hist"},
}
# The default, named by its updater so that the stored `tree_method` stays "auto".
_DEFAULT = {"updater": "grow_quantile_histmaker"}


def _as_pairs(params: Mapping[str, Any] | Iterable[tuple[str, Any]] | None) -> Pairs:
    pairs = params.items() if isinstance(params, Mapping) else params or ()
    return [(name, value) for name, value in pairs if value is not None]


@dataclasses.dataclass
class Replacement:
    """The parameters that replaced boosters get, and how many times `hist` has been replaced."""

    params: dict[str, Any]
    count: int = 0

    def rewrite(self, pairs: Pairs) -> Pairs:
        """Return the parameters with Shardwood's names in place of stock's."""
        ours = {
            name: _REPLACED[name][str(value)]
            for name, value in pairs
            if name in _REPLACED and str(value) in _REPLACED[name]
        }
        if not ours or ("booster", "gblinear") in [(n, str(v)) for n, v in pairs]:
            return pairs
        self.count += 1
        return _as_pairs(self.params) + [(name, ours.get(name, value)) for name, value in pairs]


@contextlib.contextmanager
def replace_hist(**shard_params: Any) -> Iterator[Replacement]:
    """Inside this block, boosters that would use `hist` use `shard_hist`, with `shard_params`."""
    replacement = Replacement(shard_params)
    stock_init, stock_load_model = xgboost.Booster.__init__, xgboost.Booster.load_model
    stock_set_param = xgboost.Booster.set_param

    def init(self: Any, params: Any = None, cache: Any = None, model_file: Any = None) -> None:
        # XGBoost 3.5's constructor does not go through `set_param`.
        pairs = replacement.rewrite(_as_pairs(params))
        stock_init(self, dict(pairs) if isinstance(params, Mapping) else pairs, cache, model_file)
        given = dict(pairs)
        chosen = given.keys() & _REPLACED.keys() or given.get("booster") == "gblinear"
        # Without a matrix to train on, it waits for a model, which may be a linear one.
        if cache and model_file is None and not chosen:
            self.set_param(_DEFAULT)

    def load_model(self: Any, fname: Any) -> None:
        stock_load_model(self, fname)
        config = json.loads(self.save_config())["learner"]["gradient_booster"]
        if config.get("gbtree_train_param", {}).get("tree_method") == "auto":
            self.set_param(_DEFAULT)
            self.save_config()  # Applies it now, so that a tree method set later overrides it.

    def set_param(self: Any, params: Any, value: Any = None) -> None:
        pairs = _as_pairs({params: value} if isinstance(params, str) else params)
        stock_set_param(self, replacement.rewrite(pairs))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(xgboost.Booster, "__init__", init)
        patch.setattr(xgboost.Booster, "load_model", load_model)
        patch.setattr(xgboost.Booster, "set_param", set_param)
        yield replacement


class _Tally:
    """Counts in the tests' own reports, which pytest-xdist carries back from its workers."""

    def __init__(self, replacement: Replacement) -> None:
        self.replacement = replacement

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        trees, replaced = stats()["trees_grown"], self.replacement.count
        try:
            yield
        finally:
            item.user_properties += [
                ("shardwood_boosters", self.replacement.count - replaced),
                ("shardwood_trees", stats()["trees_grown"] - trees),
            ]

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        ran = [
            report
            for outcome in ("passed", "failed")
            for report in terminalreporter.stats.get(outcome, [])
            if report.when == "call"
        ]
        where = ", ".join(f"{name}={value}" for name, value in self.replacement.params.items())
        terminalreporter.section(f"shardwood: {where}")
        for name, deed in [
            ("shardwood_boosters", "made a shard_hist booster"),
            ("shardwood_trees", "grew trees with shard_hist"),
        ]:
            passed = [report.passed for report in ran if dict(report.user_properties).get(name)]
            terminalreporter.line(
                f"{len(passed)} of {len(ran)} tests {deed}, and {sum(passed)} of those passed"
            )


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("shardwood")
    group.addoption("--n-gpus", type=int, help="GPUs to use. Default: 1 if there is one, else 0.")
    group.addoption("--n-shards", type=int, default=0, help="Default: one shard for each GPU.")
    group.addoption(
        "--shard-param",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="Another parameter for every replaced booster. May be given several times.",
    )


def pytest_configure(config: pytest.Config) -> None:
    n_gpus = config.getoption("--n-gpus")
    if n_gpus is None:
        n_gpus = min(1, visible_gpus())
    params = {"n_gpus": n_gpus, "n_shards": config.getoption("--n-shards")}
    for setting in config.getoption("--shard-param"):
        name, equals, value = setting.partition("=")
        if not equals:
            raise pytest.UsageError(f"--shard-param takes NAME=VALUE, not '{setting}'.")
        params[name] = value
    stack = contextlib.ExitStack()
    config.add_cleanup(stack.close)
    replacement = stack.enter_context(replace_hist(**params))
    config.pluginmanager.register(_Tally(replacement), "shardwood-tally")

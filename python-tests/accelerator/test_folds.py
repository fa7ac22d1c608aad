"""Under the accelerator, the folds of `xgb.cv` run together on the GPUs, with the same results."""

import threading

import pytest
import xgboost as xgb

import shardwood
from shardwood.accel import _folds
from support import REFERENCE, make_regression

pytestmark = pytest.mark.filterwarnings("ignore:.*(GPU|runs on the CPU)")
X, Y = make_regression(missing=0.1)


class Watch(xgb.callback.TrainingCallback):
    def after_training(self, model):
        self.devices = [shardwood.placement(fold.bst)[0]["device"] for fold in model.cvfolds]
        return model


@pytest.fixture
def threads(monkeypatch):
    """The threads in which the folds' rounds have run, under the accelerator."""
    seen, update = set(), xgb.training.CVPack.update

    def noting_update(*arguments):
        seen.add((threading.current_thread(), xgb.get_config()["verbosity"]))
        update(*arguments)

    monkeypatch.setattr(xgb.training.CVPack, "update", noting_update)
    shardwood.accel._switch(True)
    yield seen
    shardwood.accel._switch(False)


@pytest.fixture
def params(backend, monkeypatch):
    """On the CPU, the folds pass for ones on a GPU."""
    if backend == "cpu":
        monkeypatch.setattr(_folds, "_lies_on_one_gpu", lambda _: True)
    return {"device": "cpu", "n_gpus": 0} if backend == "cpu" else {"device": "cuda:0"}


def cross_validate(params, **options):
    return xgb.cv(params | {"subsample": 0.8}, xgb.DMatrix(X, Y), 6, nfold=5, **options)


def test_folds_run_in_threads_with_the_callers_configuration(threads, params):
    with xgb.config_context(verbosity=0):
        result = cross_validate(params)
    assert len(threads) > 1
    assert {verbosity for _, verbosity in threads} == {0}
    assert result.equals(cross_validate(REFERENCE))


def test_folds_on_the_cpu_take_turns(threads):
    cross_validate({"device": "cpu"})
    assert [thread for thread, _ in threads] == [threading.current_thread()]


def test_custom_functions_stay_in_the_callers_thread(threads, params):
    callers = set()

    def objective(margins, rows):
        callers.add(threading.current_thread())
        return margins - rows.get_label(), 1 + 0 * margins

    def metric(margins, _):
        callers.add(threading.current_thread())
        return "mean", float(margins.mean())

    functions = {"obj": objective, "custom_metric": metric}
    assert cross_validate(params, **functions).equals(cross_validate(REFERENCE, **functions))
    assert callers == {threading.current_thread()}


def test_an_error_in_one_fold_reaches_the_caller(threads, params):
    class Spoil(xgb.callback.TrainingCallback):
        def before_iteration(self, model, epoch, _):
            if epoch == 2:
                rows = model.cvfolds[3].dtrain
                rows.set_weight(0 * rows.get_label())
            return False

    with pytest.raises(xgb.core.XGBoostError, match="All weights are zero"):
        cross_validate(params, callbacks=[Spoil()])


@pytest.mark.gpu
@pytest.mark.parametrize("given", [{}, {"device": "cuda:0"}, {"n_gpus": 1}])
def test_folds_spread_over_the_gpus_unless_one_is_named(threads, given):
    watch, n_gpus = Watch(), 1 if given else shardwood.visible_gpus()
    assert cross_validate(given, callbacks=[watch]).equals(cross_validate(REFERENCE))
    assert watch.devices == [f"cuda:{fold % n_gpus}" for fold in range(5)]

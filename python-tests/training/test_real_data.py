"""On real data, held-out loss is that of stock `hist`, to within 1% and the noise of the splits."""

import functools

import numpy as np
import pytest
import xgboost as xgb

from support import STOCK, on, real_data, train

N_SPLITS = 20
REGRESSION = {"objective": "reg:squarederror"}
# The file, its label, the parameters and the rounds.
TASKS = {
    "higgs": ("higgs", "label", {"objective": "binary:logistic", "max_depth": 4}, 20),
    "housing numbers": ("housing", "median_house_value", REGRESSION, 30),
    "housing": ("housing", "median_house_value", REGRESSION, 30),
    "letter": ("letter", "letter", {"objective": "multi:softprob", "num_class": 26}, 5),
    "ranking": (
        "ranking",
        "label",
        {"objective": "rank:ndcg", "eval_metric": "ndcg@10", "max_depth": 4},
        12,
    ),
}


def splits(task):
    """Yield training and test matrices, 80 to 20, with whole queries."""
    file, label, _, _ = TASKS[task]
    frame = real_data(file)
    y = frame.pop(label)
    if file == "letter":
        y = y.astype("category").cat.codes
    if task == "housing":
        frame = frame.astype({"ocean_proximity": "category"})
    elif file == "housing":
        frame = frame.drop(columns="ocean_proximity")
    qid = frame.pop("qid").to_numpy() if file == "ranking" else None
    units = np.arange(len(frame)) if qid is None else qid
    for seed in range(N_SPLITS):
        held_out = (np.random.default_rng(seed).random(units.max() + 1) < 0.2)[units]
        yield [
            xgb.DMatrix(frame[rows], y[rows], qid=None if qid is None else qid[rows])
            for rows in (~held_out, held_out)
        ]


def losses(task, where, trainer):
    _, _, params, rounds = TASKS[task]
    values = []
    for dtrain, dtest in splits(task):
        model = trainer(params | where, dtrain, rounds).save_raw()
        judge = xgb.Booster(params, model_file=model)  # Stock predicts and scores both.
        values.append(float(judge.eval(dtest).rpartition(":")[2]))
    return 1 - np.array(values) if task == "ranking" else np.array(values)


@functools.cache
def stock_losses(task):
    return losses(task, STOCK, xgb.train)


@pytest.mark.parametrize("task", TASKS)
def test_held_out_loss_is_as_good_as_stocks(backend, task):
    ours, stock = losses(task, on(backend, 2), train), stock_losses(task)
    standard_error = np.std(ours - stock, ddof=1) / np.sqrt(N_SPLITS)
    print(f"{task}: {ours.mean():.6g}, stock {stock.mean():.6g}, error {standard_error:.2g}")
    assert ours.mean() <= 1.01 * stock.mean() + 2 * standard_error

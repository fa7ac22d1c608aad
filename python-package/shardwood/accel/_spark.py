"""Runs the estimators and models of `xgboost.spark` on Shardwood."""

import importlib


def take_over() -> None:
    # That package's import makes XGBoost's classes ask, in each `fit` and `transform`, whether
    # they run on Shardwood. The accelerator only changes the answer.
    importlib.import_module("shardwood.spark")

"""The manual's examples with Optuna, ONNX, MLflow, Treelite, shap and IPython run."""

import pytest

from manual import pages_that_need, run_examples


@pytest.mark.parametrize("page", pages_that_need("integrations"), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    run_examples(page, "integrations", tmp_path)

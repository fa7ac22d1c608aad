import onnxmltools
import onnxruntime
import shap
import treelite
import xgboost as xgb
from numpy.testing import assert_allclose
from onnxmltools.convert.common.data_types import FloatTensorType


def test_onnx(classifier, data):
    X, y = data
    classifier.fit(X, y)
    # onnxmltools knows its converters by the exact class.
    model = classifier if type(classifier) is xgb.XGBClassifier else classifier.to_xgboost()
    graph = onnxmltools.convert_xgboost(model, initial_types=[("X", FloatTensorType([None, 5]))])
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    assert_allclose(session.run(None, {"X": X})[1], classifier.predict_proba(X), atol=1e-6)


def test_treelite(classifier, data):
    X, y = data
    model = treelite.frontend.from_xgboost(classifier.fit(X, y).get_booster())
    predictions = treelite.gtil.predict(model, X).ravel()
    assert_allclose(predictions, classifier.predict_proba(X)[:, 1], atol=1e-6)


def test_shap(classifier, data):
    X, y = data
    classifier.fit(X, y)
    margins = classifier.predict(X, output_margin=True)
    # The first asks the booster. The second reads the trees, and walks them itself.
    for explainer in (shap.TreeExplainer(classifier), shap.TreeExplainer(classifier, X[:50])):
        explanation = explainer(X)
        assert_allclose(explanation.values.sum(1) + explanation.base_values, margins, atol=1e-4)

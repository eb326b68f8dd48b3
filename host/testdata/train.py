"""Trains small seeded models into the folder given, with what ONNX Runtime's Python package makes of them.

cases.json has the rows, and for each case the keys that a rule adds and the score of each row.
"""

import json
import os
import sys
import warnings

os.environ.update(ORT_DISABLE_TELEMETRY="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
warnings.simplefilter("ignore")

import lightgbm
import numpy as np
import onnx
import onnxmltools
import onnxruntime
import xgboost
from onnx import TensorProto, helper, numpy_helper
from onnxmltools.convert.common.data_types import FloatTensorType as BoosterInput
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

folder, width = sys.argv[1], 12
random = np.random.default_rng(7)
X = random.normal(size=(400, width)).round(3)
amount = X[:, 0] * 2 - X[:, 1] + X[:, 2] * X[:, 3] + random.normal(size=400) / 2
two, three = (amount > 0).astype(int), np.digitize(amount, [-1, 1])
words, tens = np.array(["fraud", "good", "unsure"])[three], three * 10 + 10
full = random.normal(size=(288, width)).round(3)
holes = np.where(random.random(full.shape) < 0.15, np.nan, full)
cases = []


def save(name, model):
    onnx.save(model, os.path.join(folder, name + ".onnx"))


def case(name, model, keys="", pick=-1, missing=False, step=len(full)):
    """pick is a key of the ZipMap, or a column."""
    save(name, model)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    rows, scores = holes if missing else full, []
    for start in range(0, len(rows), step):
        feed, column = {}, 0
        for port in session.get_inputs():
            dtype = np.float64 if "double" in port.type else np.float32
            feed[port.name] = rows[start : start + step, column : column + port.shape[1]].astype(dtype)
            column += port.shape[1]
        for row in session.run(None, feed)[-1]:
            scores.append(float(np.float32(row[pick] if np.ndim(row) or isinstance(row, dict) else row)))
    cases.append({"name": name, "keys": keys, "missing": missing, "scores": scores})


def sklearn(estimator, target, inputs=None, zipmap=True):
    estimator.fit(X, target)
    options = None if zipmap else {id(estimator): {"zipmap": False}}
    return convert_sklearn(estimator, initial_types=inputs or [("x", FloatTensorType([None, width]))], options=options)


def booster(convert, estimator, target, **options):
    estimator.fit(np.where(random.random(X.shape) < 0.1, np.nan, X), target)
    return convert(estimator, initial_types=[("x", BoosterInput([None, width]))], target_opset=15, **options)


forest = RandomForestClassifier(20, max_depth=6, random_state=1)
network = MLPClassifier((40, 9), max_iter=30, random_state=1)
case("forest", sklearn(forest, two), pick=1)
case("forest_first_class", sklearn(forest, two), "class: 0", 0)
case("forest_words", sklearn(forest, words), "class: good", "good")
case("forest_output_index", sklearn(forest, tens), "output_index: 1", 30)
case("forest_no_zipmap", sklearn(forest, tens, zipmap=False), "class: 20", 1)
case("forest_one_row", sklearn(forest, two, [("x", FloatTensorType([1, width]))]), pick=1, step=1)
case("logistic", sklearn(make_pipeline(StandardScaler(), LogisticRegression()), two), pick=1)
case("logistic_words", sklearn(LogisticRegression(), words, zipmap=False), "class: fraud", 0)
case("logistic_double", sklearn(LogisticRegression(), two, [("x", DoubleTensorType([None, width]))], False), pick=1)
case("linear", sklearn(LinearRegression(), amount))
case("linear_double", sklearn(LinearRegression(), amount, [("x", DoubleTensorType([None, width]))]))
case("boosted", sklearn(GradientBoostingRegressor(n_estimators=20, random_state=1), amount))
case("network", sklearn(network, two), pick=1)
case("network_no_zipmap", sklearn(network, tens, zipmap=False), "class: 10", 0)
case("network_regressor", sklearn(MLPRegressor(hidden_layer_sizes=(33,), max_iter=30, random_state=1), amount))
case("svm", sklearn(SVC(probability=True, random_state=1), two), pick=1)
columns = make_pipeline(make_column_transformer((StandardScaler(), list(range(width)))), LogisticRegression())
case("input_per_column", sklearn(columns, two, [(f"c{i}", FloatTensorType([None, 1])) for i in range(width)]), pick=1)

xgb, small = onnxmltools.convert_xgboost, {"n_estimators": 20, "n_jobs": 1, "random_state": 1}
case("xgboost", booster(xgb, xgboost.XGBClassifier(**small), two), missing=True)
case("xgboost_three", booster(xgb, xgboost.XGBClassifier(**small), three), "class: 1", 1, True)
case("xgboost_regressor", booster(xgb, xgboost.XGBRegressor(**small), amount), missing=True)
lgb, small = onnxmltools.convert_lightgbm, {**small, "verbose": -1}
case("lightgbm", booster(lgb, lightgbm.LGBMClassifier(**small), two), pick=1, missing=True)
case("lightgbm_words", booster(lgb, lightgbm.LGBMClassifier(**small), words), "class: fraud", "fraud", True)
case("lightgbm_no_zipmap", booster(lgb, lightgbm.LGBMClassifier(**small), tens, zipmap=False), "class: 20", 1, True)
case("lightgbm_regressor", booster(lgb, lightgbm.LGBMRegressor(**small), amount), missing=True)


def by_hand(nodes, constants=()):
    ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, 1])] for name in "xy"]
    graph = helper.make_graph(nodes, "test", *ports, constants)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 15)])


# root gives NaN below 0. table fails a whole run for an index past 2.
save("root", by_hand([helper.make_node("Sqrt", ["x"], ["y"])]))
table = by_hand(
    [helper.make_node("Cast", ["x"], ["i"], to=TensorProto.INT64), helper.make_node("Gather", ["t", "i"], ["y"])],
    [numpy_helper.from_array(np.array([0.1, 0.5, 0.9], np.float32), "t")],
)
save("table", table)
onnx.save(table, os.path.join(folder, "external.onnx"), save_as_external_data=True, location="weights", size_threshold=0)
save("unknown_operator", by_hand([helper.make_node("Guess", ["x"], ["y"])]))

with open(os.path.join(folder, "cases.json"), "w") as file:
    nulls = [[None if np.isnan(v) else v for v in row] for row in holes.tolist()]
    json.dump({"full": full.tolist(), "holes": nulls, "cases": cases}, file)

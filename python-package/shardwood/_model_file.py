"""Writes trees that come from elsewhere as an XGBoost model."""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xgboost


@dataclass
class Tree:
    """Arrays with one item a node. The root is first, and parents come before their children."""

    children: np.ndarray  # [node][left, right], negative in a leaf
    feature: np.ndarray
    threshold: np.ndarray  # float32: smaller values go left
    missing_left: np.ndarray
    value: np.ndarray  # [node][output]
    cover: np.ndarray
    gain: np.ndarray
    right_categories: dict[int, list[int]] = field(default_factory=dict)  # by node


def _tree_to_json(tree: Tree, index: int, n_features: int) -> dict[str, Any]:
    n_nodes, width = tree.value.shape
    # XGBoost needs siblings to be neighbours, so the k-th split gets the children 2k + 1, 2k + 2.
    splits = np.flatnonzero(tree.children[:, 0] >= 0)
    old = np.r_[0, tree.children[splits].ravel()]
    new = np.argsort(old)
    left = np.full(n_nodes, -1)
    left[new[splits]] = 1 + 2 * np.arange(len(splits))
    is_leaf = left < 0
    value = tree.value[old].astype(np.float32)
    sets = dict(sorted((int(new[node]), codes) for node, codes in tree.right_categories.items()))
    sizes = np.array([len(codes) for codes in sets.values()], dtype=int)
    arrays = {
        "left_children": left,
        "right_children": np.where(is_leaf, np.cumsum(is_leaf) - 1 if width > 1 else -1, left + 1),
        "parents": np.r_[-1 if width > 1 else 2**31 - 1, np.repeat(new[splits], 2)],
        "split_indices": np.where(is_leaf, 0, tree.feature[old]),
        "split_conditions": np.where(is_leaf, value[:, 0], tree.threshold[old]),
        "split_type": np.isin(np.arange(n_nodes), list(sets)).astype(int),
        "default_left": tree.missing_left[old].astype(int),
        "base_weights": value.ravel(),
        "sum_hessian": tree.cover[old].astype(float),
        "loss_changes": np.where(is_leaf, 0.0, tree.gain[old]),
        "categories_sizes": sizes,
        "categories_segments": np.cumsum(sizes) - sizes,
    }
    if width > 1:
        arrays["leaf_weights"] = value[is_leaf].ravel()
    shape = {"num_nodes": n_nodes, "num_feature": n_features, "size_leaf_vector": width}
    return {
        **{name: array.tolist() for name, array in arrays.items()},
        "id": index,
        "categories_nodes": list(sets),
        "categories": [code for codes in sets.values() for code in codes],
        "tree_param": {name: str(size) for name, size in {**shape, "num_deleted": 0}.items()},
    }


def make_booster(
    rounds: list[list[Tree]], params: dict[str, Any], example: xgboost.DMatrix
) -> xgboost.Booster:
    """Return a booster whose rounds hold these trees, ordered by output.

    Everything else is what XGBoost saves after training on `example` with `params`.
    """
    document = json.loads(xgboost.train({**params, "nthread": 1}, example, 1).save_raw("json"))
    model = document["learner"]["gradient_booster"]["model"]
    n_groups = len(model["trees"])
    n_parallel = len(rounds[0]) // n_groups
    trees = [tree for trees in rounds for tree in trees]
    model["trees"] = [_tree_to_json(tree, i, example.num_col()) for i, tree in enumerate(trees)]
    model["tree_info"] = [i // n_parallel % n_groups for i in range(len(trees))]
    model["iteration_indptr"] = list(range(0, len(trees) + 1, len(rounds[0])))
    model["gbtree_model_param"] = {
        "num_trees": str(len(trees)),
        "num_parallel_tree": str(n_parallel),
    }
    return xgboost.Booster(model_file=bytearray(json.dumps(document), "ascii"))

"""Reads the trees of a model, and sends rows down them without XGBoost's or the plugin's help."""

import json
from typing import NamedTuple

import numpy as np


class Visit(NamedTuple):
    node: int
    rows: np.ndarray
    path: tuple  # The features of the splits above.


class Tree:
    def __init__(self, stored):
        self.left = stored["left_children"]
        self.right = stored["right_children"]
        self.feature = stored["split_indices"]
        self.threshold = np.array(stored["split_conditions"], dtype=np.float32)
        self.default_left = stored["default_left"]
        self.gain = stored["loss_changes"]
        self.cover = np.array(stored["sum_hessian"])
        # A row for each node, and a column for each target that chose the splits.
        self.base_weight = np.reshape(stored["base_weights"], (len(self.left), -1))
        self.leaf_weight = np.reshape(
            stored.get("leaf_weights", []), (-1, int(stored["tree_param"]["size_leaf_vector"]))
        )
        self.categories = {
            node: stored["categories"][start : start + size]
            for node, start, size in zip(
                stored["categories_nodes"],
                stored["categories_segments"],
                stored["categories_sizes"],
                strict=True,
            )
        }
        no_rows = np.empty((0, max(self.feature) + 1), dtype=np.float32)
        self.paths = {visit.node: visit.path for visit in self.walk(no_rows)}
        self.leaves = [node for node in self.paths if self.is_leaf(node)]
        self.splits = [node for node in self.paths if not self.is_leaf(node)]
        self.depth = max(map(len, self.paths.values()))

    def is_leaf(self, node):
        return self.left[node] == -1

    def value(self, leaf):
        """Of a tree with scalar leaves."""
        return self.threshold[leaf]

    def values(self, leaves):
        """Of a tree with vector leaves, where a leaf's right child is its place among them."""
        return self.leaf_weight[[self.right[leaf] for leaf in leaves]]

    def features(self):
        return {self.feature[node] for node in self.splits}

    def goes_left(self, node, X, rows):
        values = X[rows, self.feature[node]]
        if node in self.categories:
            left = ~np.isin(values, self.categories[node])
        else:
            left = values < self.threshold[node]
        return np.where(np.isnan(values), bool(self.default_left[node]), left)

    def walk(self, X):
        """Yield every node, with the rows of X that reach it."""
        stack = [Visit(0, np.arange(len(X)), ())]
        while stack:
            node, rows, path = visit = stack.pop()
            yield visit
            if not self.is_leaf(node):
                left = self.goes_left(node, X, rows)
                below = (*path, self.feature[node])
                stack.append(Visit(self.right[node], rows[~left], below))
                stack.append(Visit(self.left[node], rows[left], below))


def stored_trees(booster):
    return json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]


def trees_of(booster):
    return [Tree(stored) for stored in stored_trees(booster)]

"""Fitted regressors in forms that save without pickle: arrays, or each booster's own format."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from manycast import Floats
from manycast_darts.wrapper import Estimator


class Regressor(ABC):
    """A fitted regressor that can be saved and loaded without pickle."""

    @classmethod
    @abstractmethod
    def of(cls, fitted: Estimator) -> Self:
        """From the scikit-learn estimator that Darts fitted."""

    @classmethod
    @abstractmethod
    def read(cls, folder: Path) -> Self: ...

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    @abstractmethod
    def predict(self, features: Floats, threads: int) -> Floats:
        """Each row's steps. With a horizon of 1 that axis may be absent."""


def _per_step(fitted: Estimator) -> list[Estimator]:
    """Darts wraps a regressor that has one output, unless the horizon is 1."""
    return list(getattr(fitted, "estimators_", [fitted]))


@dataclass(frozen=True)
class _Arrays(Regressor):
    arrays: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> Self:
        with np.load(folder / "regressor.npz", allow_pickle=False) as arrays:
            return cls(dict(arrays))

    def save(self, folder: Path) -> None:
        np.savez(folder / "regressor.npz", **self.arrays)


class Linear(_Arrays):
    """A linear regression, kept as arrays."""

    @classmethod
    def of(cls, fitted: Estimator) -> Self:
        return cls({"weights": np.ascontiguousarray(fitted.coef_.T), "bias": fitted.intercept_})

    def predict(self, features: Floats, threads: int) -> Floats:
        return np.asarray(features @ self.arrays["weights"] + self.arrays["bias"])


class Forest(_Arrays):
    """Every tree's nodes, end to end. Children are counted from their tree's root."""

    @classmethod
    def of(cls, fitted: Estimator) -> Self:
        trees = [member.tree_ for member in fitted.estimators_]
        arrays = {
            name: np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("children_left", "children_right", "feature", "threshold")
        }
        arrays["value"] = np.concatenate([tree.value[..., 0] for tree in trees], dtype=np.float32)
        arrays["roots"] = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        arrays["depths"] = np.array([tree.max_depth for tree in trees])
        return cls(arrays)

    def predict(self, features: Floats, threads: int) -> Floats:
        nodes, rows = self.arrays, np.arange(len(features))
        # scikit-learn splits on single precision.
        single = features.astype(np.float32)
        total = np.zeros((len(features), nodes["value"].shape[1]))
        for root, depth in zip(nodes["roots"], nodes["depths"], strict=True):
            at = np.full(len(features), root)
            for _ in range(depth):
                low = single[rows, np.maximum(nodes["feature"][at], 0)] <= nodes["threshold"][at]
                child = np.where(low, nodes["children_left"][at], nodes["children_right"][at])
                at = np.where(child < 0, at, root + child)
            total += nodes["value"][at]
        return total / len(nodes["roots"])


@dataclass(frozen=True)
class LightGbm(Regressor):
    """LightGBM boosters, kept in the library's own format."""

    boosters: list[Estimator]

    @classmethod
    def of(cls, fitted: Estimator) -> Self:
        return cls([step.booster_ for step in _per_step(fitted)])

    @classmethod
    def read(cls, folder: Path) -> Self:
        from lightgbm import Booster

        texts = json.loads((folder / "boosters.json").read_text("utf-8"))
        return cls([Booster(model_str=text) for text in texts])

    def save(self, folder: Path) -> None:
        texts = [booster.model_to_string() for booster in self.boosters]
        (folder / "boosters.json").write_text(json.dumps(texts), "utf-8")

    def predict(self, features: Floats, threads: int) -> Floats:
        return np.column_stack([b.predict(features, num_threads=threads) for b in self.boosters])


@dataclass(frozen=True)
class XgBoost(Regressor):
    """An XGBoost booster, kept in the library's own format."""

    booster: Estimator

    @classmethod
    def of(cls, fitted: Estimator) -> Self:
        return cls(fitted.get_booster())

    @classmethod
    def read(cls, folder: Path) -> Self:
        from xgboost import Booster

        return cls(Booster({"nthread": 1}, model_file=folder / "booster.json"))

    def save(self, folder: Path) -> None:
        self.booster.save_model(folder / "booster.json")

    def predict(self, features: Floats, threads: int) -> Floats:
        self.booster.set_param("nthread", threads)
        return np.asarray(self.booster.inplace_predict(features), np.float64)


@dataclass(frozen=True)
class CatBoost(Regressor):
    """CatBoost models, kept in the library's own format."""

    boosters: list[Estimator]

    @classmethod
    def of(cls, fitted: Estimator) -> Self:
        return cls(_per_step(fitted))

    @classmethod
    def read(cls, folder: Path) -> Self:
        from catboost import CatBoostRegressor

        paths = sorted(folder.glob("*.cbm"), key=lambda path: int(path.stem))
        return cls([CatBoostRegressor().load_model(str(path)) for path in paths])

    def save(self, folder: Path) -> None:
        for step, booster in enumerate(self.boosters):
            booster.save_model(str(folder / f"{step}.cbm"))

    def predict(self, features: Floats, threads: int) -> Floats:
        return np.column_stack([b.predict(features, thread_count=threads) for b in self.boosters])

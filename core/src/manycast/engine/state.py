"""What a run keeps for forecasting from newer history."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from manycast.contract.calendar import Calendar
from manycast.contract.reconcilers import Arrays
from manycast.contract.spec import Spec
from manycast.engine.base_models import SavedModel
from manycast.engine.fitting import TrainedTier
from manycast.engine.origins import Origin
from manycast.models.adapt.categories import Vocabulary, vocabulary_of


@dataclass(frozen=True, eq=False)
class TrainedState:
    """All that is needed to forecast from newer history. It is plain data."""

    spec: Spec
    calendar: Calendar
    series: frozenset[str]
    vocabulary: Vocabulary
    models: Mapping[str, SavedModel]
    tiers: Mapping[str, TrainedState] = field(default_factory=dict)
    """With `reconcile`: the same for the totals, and for each period that has models."""
    reconciler: Arrays = field(default_factory=dict)
    gap: int = 0
    """The steps that its models forecast before the horizon: `backtest.gap`, or in a run of the
    first release none."""

    @property
    def fitted_spec(self) -> Spec:
        backtest = self.spec.backtest.model_copy(update={"gap": self.gap})
        return self.spec.model_copy(update={"backtest": backtest})

    @classmethod
    def of(cls, trained: TrainedTier, origin: Origin) -> TrainedState:
        """Collect what one tier's final fit must keep."""
        seen = origin.training.take(np.flatnonzero(origin.training.observed))
        plan, models = trained.plan, trained.saved
        ids, gap = frozenset(seen.ids), plan.task.gap
        return cls(plan.spec, seen.calendar, ids, vocabulary_of(seen), models, gap=gap)

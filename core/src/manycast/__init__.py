"""manycast: one spec in, a backtested and blended forecast out.

Every public name is here. Each is imported on first use, so that the command line starts quickly.
"""

import time as _time
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from manycast.adapt.impute import imputed as imputed
    from manycast.adapt.regression import unexplained as unexplained
    from manycast.api import backtest as backtest
    from manycast.api import check as check
    from manycast.api import load as load
    from manycast.api import read as read
    from manycast.api import run as run
    from manycast.atomic import replacing_file as replacing_file
    from manycast.atomic import scratch_beside as scratch_beside
    from manycast.calendar import Calendar as Calendar
    from manycast.calendar import Ints as Ints
    from manycast.contracts import Cache as Cache
    from manycast.contracts import Capabilities as Capabilities
    from manycast.contracts import Changed as Changed
    from manycast.contracts import Chosen as Chosen
    from manycast.contracts import Dataset as Dataset
    from manycast.contracts import DirectModel as DirectModel
    from manycast.contracts import Drivers as Drivers
    from manycast.contracts import Evaluator as Evaluator
    from manycast.contracts import Executor as Executor
    from manycast.contracts import Fitted as Fitted
    from manycast.contracts import Model as Model
    from manycast.contracts import Outcomes as Outcomes
    from manycast.contracts import Output as Output
    from manycast.contracts import Record as Record
    from manycast.contracts import Task as Task
    from manycast.contracts import Transform as Transform
    from manycast.contracts import Work as Work
    from manycast.counts import count_quantiles as count_quantiles
    from manycast.counts import sparse_counts as sparse_counts
    from manycast.data.ids import id_keys as id_keys
    from manycast.data.table import header_key as header_key
    from manycast.distribution import from_quantile_grid as from_quantile_grid
    from manycast.encoding import encoding_of as encoding_of
    from manycast.engine.session import Prediction as Prediction
    from manycast.errors import InputError as InputError
    from manycast.errors import ManycastError as ManycastError
    from manycast.errors import ModelError as ModelError
    from manycast.errors import counted as counted
    from manycast.errors import listing as listing
    from manycast.errors import suggest as suggest
    from manycast.executor import Stoppable as Stoppable
    from manycast.executor import granted_cores as granted_cores
    from manycast.fingerprints import installation as installation
    from manycast.forecast import Forecast as Forecast
    from manycast.frames import Frames as Frames
    from manycast.hooks import Command as Command
    from manycast.hooks import Deferred as Deferred
    from manycast.hooks import hookimpl as hookimpl
    from manycast.in_parts import run_in_parts as run_in_parts
    from manycast.keeping import kept as kept
    from manycast.options import Options as Options
    from manycast.options import configure as configure
    from manycast.panel import Bools as Bools
    from manycast.panel import Floats as Floats
    from manycast.panel import Future as Future
    from manycast.panel import Panel as Panel
    from manycast.parts import Parts as Parts
    from manycast.parts import Spreading as Spreading
    from manycast.parts import Tables as Tables
    from manycast.reconciler import Arrays as Arrays
    from manycast.reconciler import Reconciler as Reconciler
    from manycast.reconciler import Tier as Tier
    from manycast.results import Run as Run
    from manycast.search import Range as Range
    from manycast.search import Space as Space
    from manycast.search import Trial as Trial
    from manycast.sections import Section as Section
    from manycast.spec import DataSpec as DataSpec
    from manycast.spec import Seconds as Seconds
    from manycast.spec import Spec as Spec
    from manycast.workbench import Workbench as Workbench
    from manycast.worker import Worker as Worker
    from manycast.workers import Abandoned as Abandoned
    from manycast.workers import Patience as Patience
    from manycast.workers import Workers as Workers

# The command's `time_limit` counts from here.
_IMPORTED = _time.monotonic()

_HOMES = {
    "adapt.impute": "imputed",
    "adapt.regression": "unexplained",
    "distribution": "from_quantile_grid",
    "api": "backtest check load read run",
    "in_parts": "run_in_parts",
    "fingerprints": "installation",
    "keeping": "kept",
    "parts": "Parts Spreading Tables",
    "worker": "Worker",
    "workers": "Abandoned Patience Workers",
    "atomic": "replacing_file scratch_beside",
    "data.ids": "id_keys",
    "data.table": "header_key",
    "encoding": "encoding_of",
    "frames": "Frames",
    "calendar": "Calendar Ints",
    "contracts": "Cache Capabilities Changed Chosen Dataset DirectModel Drivers Evaluator "
    "Executor Fitted Model Outcomes Output Record Task Transform Work",
    "counts": "count_quantiles sparse_counts",
    "errors": "InputError ManycastError ModelError counted listing suggest",
    "executor": "Stoppable granted_cores",
    "forecast": "Forecast",
    "hooks": "Command Deferred hookimpl",
    "options": "Options configure",
    "panel": "Bools Floats Future Panel",
    "engine.session": "Prediction",
    "reconciler": "Arrays Reconciler Tier",
    "results": "Run",
    "search": "Range Space Trial",
    "sections": "Section",
    "spec": "DataSpec Seconds Spec",
    "workbench": "Workbench",
}
_MODULE_OF = {name: module for module, names in _HOMES.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'manycast' has no attribute {name!r}")
        return getattr(import_module(f"manycast.{_MODULE_OF[name]}"), name)

    def __dir__() -> list[str]:
        return __all__

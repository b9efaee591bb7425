"""Conformance suites, one for each kind of hook. They need no test framework.

    @pytest.mark.parametrize("check", MODEL_CHECKS)
    def test_it_keeps_the_contract(check):
        check({"use": "my_model", "window": 3})

Each check takes what a spec would say, and `plugins=[...]` for one that is not installed. It raises
`AssertionError` with the reason. The checks hold for any sound plugin; none judges accuracy.
"""

from manycast.testing.models import MODEL_CHECKS
from manycast.testing.others import (
    DATASET_CHECKS,
    EVALUATOR_CHECKS,
    EXECUTOR_CHECKS,
    PRESET_CHECKS,
    RECONCILER_CHECKS,
    WRITER_CHECKS,
)
from manycast.testing.transforms import TRANSFORM_CHECKS

__all__ = [
    "DATASET_CHECKS",
    "EVALUATOR_CHECKS",
    "EXECUTOR_CHECKS",
    "MODEL_CHECKS",
    "PRESET_CHECKS",
    "RECONCILER_CHECKS",
    "TRANSFORM_CHECKS",
    "WRITER_CHECKS",
]

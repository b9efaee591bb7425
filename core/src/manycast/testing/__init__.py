"""Conformance suites, one for each kind of hook. They need no test framework.

    @pytest.mark.parametrize("check", MODEL_CHECKS)
    def test_it_keeps_the_contract(check):
        check({"use": "my_model", "window": 3})

Each check takes what a spec would say, and `plugins=[...]` for one that is not installed. It raises
`AssertionError` with the reason. The checks hold for any sound plugin; none judges accuracy. A
wrapper takes the model checks, on an entry that has its key.
"""

from manycast.testing.models import MODEL_CHECKS as MODEL_CHECKS
from manycast.testing.others import DATASET_CHECKS as DATASET_CHECKS
from manycast.testing.others import EVALUATOR_CHECKS as EVALUATOR_CHECKS
from manycast.testing.others import EXECUTOR_CHECKS as EXECUTOR_CHECKS
from manycast.testing.others import MIDDLEWARE_CHECKS as MIDDLEWARE_CHECKS
from manycast.testing.others import PARSER_CHECKS as PARSER_CHECKS
from manycast.testing.others import PRESET_CHECKS as PRESET_CHECKS
from manycast.testing.others import RECONCILER_CHECKS as RECONCILER_CHECKS
from manycast.testing.others import STORE_CHECKS as STORE_CHECKS
from manycast.testing.others import WRITER_CHECKS as WRITER_CHECKS
from manycast.testing.transforms import TRANSFORM_CHECKS as TRANSFORM_CHECKS

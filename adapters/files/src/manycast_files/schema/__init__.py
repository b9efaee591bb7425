"""`manycast schema`: what an editor needs to complete and check a spec."""

import json
import sys
from argparse import Namespace

from manycast import Registry
from manycast_files.schema.spec import spec_schema


def schema(options: Namespace) -> None:
    """Print the JSON Schema of a spec, with the keys and names that installed plugins add."""
    found, problems = spec_schema(Registry())
    print(json.dumps(found, indent=2))
    for problem in problems:
        print(problem, file=sys.stderr)

"""Every multi-step strategy of `lightgbm`, on the newest fold of a spec's data.

python tests/benchmarks/strategies.py SPEC...
"""

import sys
import time
from pathlib import Path

from ruamel.yaml import YAML

import manycast


def entries(horizon):
    block = -(-horizon // 6)
    yield "stepwise", {}
    yield "recursive", {"strategy": "recursive"}
    yield "direct, 6 blocks", {"strategy": "direct", "block": block}
    yield "chained, 6 blocks", {"strategy": "chained", "block": block}
    yield "blocks, 6 of them", {"strategy": "blocks", "block": block}
    yield "dad", {"strategy": "dad"}
    yield "multi_output", {"strategy": "multi_output"}
    yield "dfml", {"strategy": "dfml"}


for path in map(Path, sys.argv[1:]):
    spec = YAML(typ="safe").load(path)
    if "path" in spec["data"]:
        spec["data"]["path"] = str(path.parent / spec["data"]["path"])
    spec |= {"backtest": {"folds": 1}, "executor": {"workers": 0}}
    spec["quantiles"] = [level / 10 for level in range(1, 10)]
    for name, options in entries(spec["horizon"]):
        if name == "dfml" and spec["data"].get("origin") == "own":
            continue
        start = time.process_time()
        board = manycast.backtest(spec | {"models": {"m": {"use": "lightgbm", **options}}})
        row = board.set_index("model").loc["m"]
        print(
            f"{path.stem:18} {name:18} MASE {row['mase']:.3f}  SQL {row['sql']:.3f}  "
            f"covers {row['coverage']:.2f}  {time.process_time() - start:4.0f} s",
            flush=True,
        )

"""The Chronos wrapper's time beside the library's own, on M3's quarterly series."""

import torch
from chronos import BaseChronosPipeline
from timing import compare, competition, through_manycast

torch.set_num_threads(1)
for name, limit in {"amazon/chronos-bolt-tiny": 756, "amazon/chronos-2": 128}.items():
    data, table, arrays = competition("m3_quarterly", limit)
    pipeline, inputs = BaseChronosPipeline.from_pretrained(name), list(map(torch.tensor, arrays))
    compare(
        name,
        through_manycast(data, table, {"use": "chronos", "model": name, "precision": "float32"}, 8),
        lambda p=pipeline, series=inputs: p.predict_quantiles(series, 8, [0.1, 0.5, 0.9]),
    )

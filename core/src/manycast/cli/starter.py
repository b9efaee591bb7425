"""`manycast init`: a spec to start from."""

import json
import os
from argparse import Namespace
from pathlib import Path

from manycast.cli.forecasting import SPEC_SUFFIXES, spec_from
from manycast.data.columns import holds_numbers
from manycast.data.read import as_table, open_source, read_data
from manycast.data.roles import with_roles
from manycast.errors import InputError
from manycast.registry import Registry


def init(options: Namespace) -> None:
    out: Path | None = options.out
    if out and out.exists():
        raise InputError(f"{out} exists. Choose another name, or remove it first.")
    if options.input.suffix.lower() in SPEC_SUFFIXES:
        raise InputError(f"{options.input} is a spec already. Give the table that it should read.")
    registry = Registry()
    spec, folder = spec_from(Namespace(**vars(options) | {"horizon": options.horizon or 1}))
    table = as_table(open_source(spec.data, registry).read(folder, None), "The table", spec.data)
    roles = with_roles(table, spec.data)

    found, horizon = [], 12
    try:
        data = read_data(spec.model_copy(update={"data": roles}), registry, folder, table)
        found = [f"  # The data is {data.history.calendar.describe()}."]
        if (season := (data.spec.seasons or (1,))[0]) > 1:
            horizon = season * (4 if season in (5, 6, 7) else 1)
        horizon = max(min(horizon, int(data.history.lengths.max()) // 4), 1)
    except InputError as question:
        # The spec is where such a question gets its answer, so it is still worth writing.
        found = [f"  # To settle: {line}" for line in str(question).splitlines()]

    unused = [name for name in table if name not in (*(roles.id or ()), roles.time, roles.target)]
    numeric = [name for name in unused if holds_numbers(table[name])]
    path = Path(os.path.relpath(options.input, out.parent if out else Path())).as_posix()
    keys = {"path": path, "id": roles.id, "time": roles.time, "target": roles.target}
    lines = ["data:", *(f"  {key}: {_quoted(value)}" for key, value in keys.items()), *found]
    if unused:
        lines += [
            "  # To use other columns, list each as known (in advance), past or static:",
            f"  # past: {_quoted(numeric)}",
            f"  # static: {_quoted([name for name in unused if name not in numeric])}",
        ]
    lines += [
        f"horizon: {options.horizon or horizon}",
        "quantiles: [0.1, 0.5, 0.9]",
        "# With no `models`, the default preset chooses them. `manycast models` lists them all.",
    ]
    if out is None:
        print(*lines, sep="\n")
    else:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text("\n".join(lines) + "\n", encoding="utf-8")
        print(f"Wrote {out}. Next: manycast run {out} --out run")


def _quoted(value: object) -> str:
    """JSON is YAML, and keeps a name such as `null` or `a: b` as text."""
    return json.dumps(value, ensure_ascii=False)

"""LightGBM's OpenMP runtime: where it is missing, and where the program has another."""

import json
import sys

import pytest

from manycast import ManycastError
from support import monthly, run, spec

# An empty module stands for torch, whose import takes seconds.
BESIDE_TORCH = """
import json, sys, types, pandas, manycast
sys.modules["torch"] = types.ModuleType("torch")
sys.modules["torch"].Tensor = type("Tensor", (), {})
table = pandas.read_csv("t.csv")
result = manycast.run(json.loads(sys.argv[1]), table)
assert result.predict(table).equals(result.forecast)
result.explain(table)
print("lightgbm" in sys.modules, *result.forecast["mean"])
"""


def test_beside_torch_it_is_never_loaded_in_the_calling_process(python, tmp_path):
    model, frame = {"use": "lightgbm", "trees": 5, "eta": 0.2}, monthly(1).round()
    frame.to_csv(tmp_path / "t.csv", index=False)
    done = python("-c", BESIDE_TORCH, json.dumps(spec(model, executor="local")))
    assert done.returncode == 0, done.stderr
    loaded, *means = done.stdout.split()
    assert loaded == "False"
    assert list(map(float, means)) == pytest.approx(list(run(frame, model).forecast["mean"]))


@pytest.mark.parametrize(
    ("use", "library", "failure"),
    [
        ("lightgbm", "lightgbm", "OSError('dlopen: Library not loaded: @rpath/libomp.dylib')"),
        ("forest", "lightgbm", "OSError('dlopen: Library not loaded: @rpath/libomp.dylib')"),
        ("xgboost", "xgboost", "ValueError('Could not be loaded.\\n OpenMP is not installed')"),
    ],
)
def test_a_missing_runtime_stops_a_run_or_a_forecast_and_says_what_to_install(
    use, library, failure, tmp_path, monkeypatch
):
    pytest.importorskip(f"manycast_{library}")
    models = {
        "a": {"use": use, "trees": 2},
        "b": "naive",
        "c": {"use": "ensemble", "members": ["a", "b"]},
    }
    fitted = run(monthly(1), models)
    (tmp_path / f"{library}.py").write_text(f"raise {failure}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, library)
    monkeypatch.setattr("manycast_tabular.boosting.platform", "darwin")
    for call in (lambda: run(monthly(1), models), lambda: fitted.predict(monthly(1))):
        with pytest.raises(ManycastError, match=f"{library} needs .*brew install libomp"):
            call()

"""`manycast schema` accepts what `manycast check` accepts, and refuses the same typos."""

import json
import random
import re
import runpy
import shutil
from collections import Counter
from pathlib import Path
from types import ModuleType
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import pytest
from jsonschema import Draft7Validator
from pydantic import BeforeValidator, ConfigDict, Field, InstanceOf, model_validator
from pydantic_core import to_jsonable_python
from ruamel.yaml import YAML

import manycast
from manycast import Deferred, InputError, Options, Registry, hookimpl
from manycast_files.schema.options import options_schema
from manycast_files.schema.spec import spec_schema
from support import EVERY_BACKEND, needs
from test_docs import write_table_for

ROOT = Path(__file__).parents[3]
SHIPPED = sorted([*ROOT.glob("specs/*.yaml"), *ROOT.glob("examples/*.yaml")])
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BASE = """
data: {path: shop.csv, id: [store, item], time: date, target: units, known: [price]}
horizon: 7
models: {plain: naive}
"""
# Each is laid over BASE. Between them they use every place where a plugin adds keys or names.
PARTS = {
    "data": """
        data:
          separator: ","
          static: region
          past: footfall
          where: {store: {not: hill}}
          gaps: zero
          holidays: US
          exclude: [{where: {item: tea}, from: 2024-02-01, to: 2024-02-03}]
          successors: {old: tea, new: juice, share: 0.5}
    """,
    "source": "data: {source: files, encoding: utf-8}",
    "sql": """
        data: {source: sql, path: null, url: "sqlite:///shop.db", table: shop}
        output: {use: sql, url: "sqlite:///out.db", table: forecasts}
    """,
    "running": """
        backtest: {folds: 2, mode: sliding, window: 40}
        metric: mase
        executor: {use: local, workers: 0, timeout: 10m}
        cache: {use: disk, path: kept}
        output: {path: out.csv}
        reconcile: {use: hierarchy, levels: [[], store], method: bottom_up, temporal: week}
    """,
    "preset": "preset: {use: fast, robust: false}",
    "names alone": "{executor: local, cache: disk, periods: month, horizon: 31}",
    "wrappers": """
        models:
          trees:
            use: lightgbm
            robust: true
            eta: 0.1
            features: {rolling: {mean: [7]}, fourier: {7: 2}, calendar: [weekday]}
            tune:
              use: optuna
              trials: 2
              space:
                num_leaves: {low: 4, high: 16, log: true}
                strategy: [direct, recursive]
                features.lags: [[1, 7], pacf]
    """,
    "transforms": """
        models:
          one: {use: drift, transforms: log, calibrate: adaptive}
          two: {use: mean, transforms: [{use: box_cox, lambda: 0.5}, difference]}
          both: {use: ensemble, members: [one, two], weights: median}
    """,
    "models that name plugins": """
        models:
          erp: {use: external, path: erp.csv, separator: ","}
          stored: {use: external, source: sql, url: "sqlite:///shop.db", table: erp}
          stl: {use: statsforecast.MSTL, trend_forecaster: {use: AutoETS, model: ZZN, damped: true}}
          short: {use: statsforecast.MSTL, trend_forecaster: statsforecast.Naive}
    """,
    "sections": """
        horizon: 31
        scenarios:
          dear: {multiply: {price: 1.1}, where: {item: tea}, guardrail: worst}
          staged: [{add: {price: 1}, from: 2024-05-02}]
        overrides: [{where: {item: tea}, to: 2024-05-03, multiply: 1.2, reason: tea}]
        lead_time: {steps: 3, service_level: 0.9}
        periods: {by: [month], year_starts: 4}
    """,
}
OPTIONAL_PARTS = {
    "networks": """
        models:
          one: {use: neuralforecast.NHITS, loss: huber, pooling_mode: AvgPool1d}
          two: {use: neuralforecast.MLP, loss: {use: tweedie, rho: 1.2}}
          three: {use: darts.Theta, theta: 2}
    """,
    "boosting": """
        models:
          one: {use: xgboost, max_depth: 3}
          two: {use: catboost, l2_leaf_reg: 2}
    """,
}


def loaded(text):
    return YAML(typ="safe", pure=True).load(text)


def over_base(text):
    base, part = loaded(BASE), loaded(text)
    return base | part | {"data": base["data"] | part.get("data", {})}


def complaints(validator, spec):
    """An editor sees dates and keys as text."""
    errors = validator.iter_errors(json.loads(json.dumps(spec, default=str)))
    return [f"{error.json_path}: {error.message:.200}" for error in errors]


def is_checked(spec):
    try:
        manycast.check(spec)
    except InputError:
        return False
    return True


@pytest.fixture(scope="module")
def validator():
    schema, problems = spec_schema(Registry())
    assert not problems
    return Draft7Validator(json.loads(json.dumps(schema)))


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """The tables that BASE and its parts name, in the current folder."""
    monkeypatch.chdir(tmp_path)
    dates = pd.date_range("2024-01-01", "2024-05-31")
    keys = [["centre", "hill"], ["tea", "juice"], dates]
    table = pd.MultiIndex.from_product(keys, names=["store", "item", "date"]).to_frame(index=False)
    rng, is_past = np.random.default_rng(0), table["date"] < "2024-05-01"
    table["units"] = np.where(is_past, rng.poisson(20, len(table)), np.nan)
    table["footfall"] = table["units"] * 3
    table = table.assign(price=rng.uniform(1, 2, len(table)), region="north")
    issued = table[["store", "item", "date"]].assign(origin=dates[0] - dates.freq, mean=20.0)
    for name, one in {"shop": table, "erp": issued}.items():
        one.to_csv(f"{name}.csv", index=False)
        one.to_sql(name, "sqlite:///shop.db", index=False)


def words_of(value, path=()):
    """Yield the path of each key and each text, and whether it is a key."""
    if isinstance(value, str):
        yield path, False
    elif isinstance(value, dict | list):
        for key, one in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(key, str):
                yield (*path, key), True
            yield from words_of(one, (*path, key))


def misspelt(word, rng):
    at = rng.randrange(len(word))
    slips = [word[at] * 2, "q" + word[at], "" if len(word) > 3 else "qq"]
    return word[:at] + rng.choice(slips) + word[at + 1 :]


def typos(spec):
    """Yield each word of a spec, its place, and the spec with that one word misspelt."""
    rng = random.Random(0)
    for path, is_key in words_of(spec):
        parent = changed = unshared(spec)
        for key in path[:-1]:
            parent = parent[key]
        word = path[-1] if is_key else parent[path[-1]]
        typo = misspelt(word, rng)
        if is_key:
            renamed = {typo if key == word else key: one for key, one in parent.items()}
            parent.clear()
            parent.update(renamed)
        else:
            parent[path[-1]] = typo
        yield word, f"{'.'.join(map(str, path))} as {typo}", changed


def unshared(value):
    """Copy a spec, so that a YAML alias does not repeat a typo."""
    if isinstance(value, dict):
        return {key: unshared(one) for key, one in value.items()}
    return [unshared(one) for one in value] if isinstance(value, list) else value


def own_words(spec):
    """What no schema can know: the spec's names for its models, and what its files hold."""
    words = {*spec.get("models", ()), "blend", "US", "utf-8", ",", "10m"}
    for path in Path().iterdir():
        words |= {path.name, path.stem, f"sqlite:///{path.name}"}
        if path.suffix in (".csv", ".parquet"):
            table = getattr(pd, f"read_{path.suffix[1:]}")(path)
            words |= {*table, *table.select_dtypes(exclude="number").stack().astype(str)}
    return words | {"sqlite:///out.db", "out.csv", spec.get("output") and str(spec["output"])}


def sweep(validator, spec):
    """Misspell each word in turn, and compare the schema's verdict with that of `check`."""
    manycast.check(spec)
    assert complaints(validator, spec) == []
    own, counts, disagreements = own_words(spec), Counter(), []
    for word, place, changed in typos(spec):
        is_valid = not complaints(validator, changed)
        if is_valid == is_checked(changed):
            counts["accepted by both" if is_valid else "refused by both"] += 1
        # A column may share its name with a plugin, as `mean` does.
        elif is_valid and word in own and ".use as " not in place:
            counts["left to check"] += 1
        else:
            disagreements.append(f"{place}: the schema {'accepts' if is_valid else 'refuses'} it")
    assert disagreements == []
    assert counts["refused by both"] >= 4


@pytest.mark.parametrize("name", PARTS)
def test_the_schema_and_check_agree_on_each_typo(name, validator, shop):
    sweep(validator, over_base(PARTS[name]))


@pytest.mark.slow
@EVERY_BACKEND
@needs("manycast_xgboost")
@pytest.mark.parametrize("name", OPTIONAL_PARTS)
def test_they_agree_on_each_typo_for_the_optional_backends(name, validator, shop):
    sweep(validator, over_base(OPTIONAL_PARTS[name]))


@pytest.mark.slow
@EVERY_BACKEND
@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_they_agree_on_each_typo_in_a_shipped_spec(path, validator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spec = loaded(path)
    if path.parent.name == "examples":
        runpy.run_path(shutil.copy(path.with_name("generate.py"), tmp_path))
    elif "path" in spec["data"]:
        write_table_for(spec, tmp_path / spec["data"]["path"])
    sweep(validator, spec)


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(one, id=one.name, marks=[EVERY_BACKEND] if "darts" in one.read_text() else [])
        for one in SHIPPED
    ],
)
def test_a_shipped_spec_is_valid(path, validator):
    assert complaints(validator, loaded(path)) == []


def alternatives(text):
    """A block that repeats a key shows several ways to write it."""
    keys = re.findall(r"^(\w+):", text, re.M)
    return re.split(r"\n(?=\w+:)", text) if len(set(keys)) < len(keys) else [text]


@EVERY_BACKEND
@needs("manycast_dask", "manycast_sktime", "manycast_xgboost")
def test_every_spec_in_the_manual_is_valid(validator):
    blocks = [
        (page.name, loaded(one))
        for page in PAGES
        for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)
        for one in alternatives(text)
        if page.name != "tutorial.md"  # Its spec names the plugins that its reader writes.
    ]
    assert len(blocks) > 40
    found = [(name, complaints(validator, {"horizon": 1} | spec)) for name, spec in blocks]
    assert [one for one in found if one[1]] == []


@pytest.mark.slow
def test_every_model_is_valid_with_its_defaults_written_out_and_not_with_a_stray_key(validator):
    registry, wrong = Registry(), []
    for name, kind in registry.get_all("model", "models").items():
        fields = kind.model_fields.items()
        if name == "external" or any(field.is_required() for _, field in fields):
            continue
        defaults = {
            field.alias or key: field.get_default(call_default_factory=True)
            for key, field in fields
        }
        entry = {"use": name} | to_jsonable_python(defaults)
        wrong += complaints(validator, {"horizon": 1, "models": {name: entry}})
        if not complaints(validator, {"horizon": 1, "models": {name: entry | {"stray": 1}}}):
            wrong.append(f"{name} takes any key")
    assert wrong == []


def test_init_names_the_schema_that_its_comment_says_how_to_make(cli, shop):
    assert cli("init", "shop.csv", "--out", "specs/shop.yaml").status == 0
    text = Path("specs/shop.yaml").read_text()
    named = re.match(r"# yaml-language-server: [$]schema=(\S+)\n", text)[1]
    command, written = re.search(r"^# +manycast (\w+) > (\S+)$", text, re.M).groups()
    assert Path(named) == Path(written)
    assert complaints(Draft7Validator(json.loads(cli(command).out)), loaded(text)) == []


@pytest.mark.parametrize("name", ["data", "running", "preset", "sections"])
def test_a_saved_runs_spec_is_valid(name, validator, shop):
    spec = over_base(PARTS[name]) | {"executor": {"workers": 0}, "cache": False}
    spec.setdefault("backtest", {"folds": 1})
    manycast.run(spec).save("run")
    assert complaints(validator, loaded(Path("run/model/spec.yaml"))) == []


@pytest.mark.parametrize(
    ("text", "is_right"),
    [
        ("data: {time: [date], known: price, id: [store, item]}", True),
        ("data: {missing: -999, seasons: 7, bounds: [0, null], as_of: 2024-04-20}", True),
        ("data: {stopped_after: never, frequency: null, holidays: null}", True),
        ("data: {where: {store: [centre]}, exclude: {to: 2024-01-05}}", True),
        ("{time_limit: 10m, quantiles: 0.5, cache: false, output: out.csv}", True),
        ("{horizon: '7', seed: 1.0, quantiles: ['0.5'], time_limit: 1.5}", True),
        ("{models: null, preset: null, reconcile: null, output: null}", True),
        ("{scenarios: {}, overrides: [], lead_time: null, periods: false}", True),
        ("{lead_time: 3, overrides: {set: 1, reason: 2024}}", True),
        ("scenarios: {2025: {set: {price: 1}}}", True),
        ("backtest: {origins: 2024-03-01}", True),
        ("backtest: {origins: [2024-03-01, 2024-04-01 00:00:00]}", True),
        ("reconcile: {levels: [item], temporal: week}", True),
        ("models: {m: {use: naive, calibrate: yes, by: store, tune: null, robust: false}}", True),
        ("models: {m: {use: naive, transforms: {use: log}, regression: Off}}", True),
        ("reconcile: {levels: item}", True),
        ("horizon: 0", False),
        ("horizon: true", False),
        ("horizon: soon", False),
        ("models: {}", False),
        ("models: {m: ensemble}", False),
        ("models: {m: {trees: 5}}", False),
        ("models: {m: {use: naive, robust: yes}}", False),
        ("models: {m: {use: naive, num_leaves: 5}}", False),
        ("models: {m: {use: lightgbm, num_threads: 5}}", False),
        ("models: {m: {use: naive, transforms: [[log]]}}", False),
        ("data: {bounds: [0, low]}", False),
        ("data: {table: shop}", False),
        ("data: {path: shop.TSF, separator: ','}", False),
        ("output: {use: file}", False),
        ("metric: coverage", False),
        ("cache: off", False),
    ],
)
def test_they_agree_on_the_ways_to_write_a_value(text, is_right, validator, shop):
    spec = over_base(text)
    assert is_checked(spec) == is_right
    assert (complaints(validator, spec) == []) == is_right


def test_a_number_will_do_for_a_columns_name(validator):
    assert complaints(validator, {"horizon": 1, "data": {"target": 2024, "known": [1.5]}}) == []
    assert complaints(validator, {"horizon": 1, "data": {"target": True}})


def test_the_command_prints_a_draft_7_schema_with_descriptions(cli):
    done = cli("schema")
    schema = json.loads(done.out, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))
    assert (done.status, done.err) == (0, "")
    assert schema["$schema"] == Draft7Validator.META_SCHEMA["$schema"]
    Draft7Validator.check_schema(schema["definitions"]["models.lightgbm"])
    assert not re.search('"x-|prefixItems|[$]defs', done.out)
    assert [key for key, one in schema["properties"].items() if not one.get("description")] == []
    options = schema["definitions"]["models.lightgbm"]["properties"]
    assert options["trees"]["description"].startswith("How many trees to grow.")
    assert options["eta"]["description"] == "LightGBM's parameter `learning_rate`."
    for words in ('"Past covariates', '"The last season, again."'):
        assert words in done.out


class Window(Options):
    width: int
    shape: Literal["flat", "bell"] = "flat"
    inner: "Window | None" = None

    @model_validator(mode="before")
    @classmethod
    def _from_width(cls, value):
        return {"width": value} if type(value) is int else value


class Smoother(manycast.DirectModel):
    """Averages in windows."""

    windows: Annotated[
        list[Window], BeforeValidator(lambda one: one if isinstance(one, list) else [one])
    ]
    tuner: str = Field("optuna", json_schema_extra={"x-plugin": "tuner"})
    hook: InstanceOf[Path] | None = None

    def forecast(self, history, future, task):
        return manycast.Forecast(history.last(future.horizon))


def test_a_strangers_plugin_is_described_and_a_broken_one_is_passed_over():
    models = {"my/smoother": Smoother, "broken": Deferred("absent_module:Model")}
    plugin = ModuleType("stranger")
    plugin.manycast_models = hookimpl(lambda: models)
    plugin.manycast_covariates = hookimpl(lambda: {"tides": Deferred("sea:tides", "High water.")})
    schema, problems = spec_schema(Registry([plugin]))
    assert len(problems) == 1
    assert "'broken' is installed but cannot be imported" in problems[0]
    assert schema["properties"]["data"]["properties"]["tides"] == {"description": "High water."}

    def is_valid(text):
        spec = {"horizon": 1, "data": {"tides": "Dover"}, "models": {"m": loaded(text)}}
        return Draft7Validator(schema).is_valid(spec)

    assert is_valid("{use: broken, anything: 1}")
    for windows in ("7", "[7, {width: 3, shape: bell, inner: 2}]", "{width: 3}"):
        assert is_valid(f"{{use: my/smoother, windows: {windows}}}")
    for options in ("windows: {widht: 3}", "windows: [{width: 3, shape: bel}]", "window: 7"):
        assert not is_valid(f"{{use: my/smoother, {options}}}")
    assert not is_valid("{use: my/smoother, windows: 7, tuner: optuma}")


def test_a_class_is_as_strict_in_the_schema_as_in_validation():
    class Loose(Options):
        model_config = ConfigDict(coerce_numbers_to_str=True)
        name: str = ""
        size: Annotated[int, BeforeValidator(lambda one: len(one) if one == ["name"] else one)] = 0

    class Strict(Options):
        model_config = ConfigDict(strict=True)
        loose: Loose = Loose()
        name: str = ""
        count: int = 0

    validator = Draft7Validator(options_schema(Strict))
    assert validator.is_valid({"loose": {"name": 1, "size": ["name"]}})
    assert not validator.is_valid({"name": 1})
    assert not validator.is_valid({"count": "1"})

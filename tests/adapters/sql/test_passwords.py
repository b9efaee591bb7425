import logging
import os

import pytest

from manycast import InputError

ONE = pytest.mark.parametrize("db", ["sqlite"], indirect=True)
POSTGRES = pytest.mark.parametrize("db", ["postgresql"], indirect=True)
SERVERS = pytest.mark.parametrize("db", ["postgresql", "mariadb"], indirect=True)


def chain(error):
    """The text of an error and of all behind it, hidden or not."""
    return f"{error} {chain(error.__cause__)} {chain(error.__context__)}" if error else ""


@ONE
@pytest.mark.parametrize(
    "options",
    [
        {"url": "postgresql://ana:hunter2@host/shop"},
        {"url": "postgresql://ana:hunter2/shop"},
        {"url": "postgresql://ana@host/shop?PassWord=hunter2"},
        {"url": "postgresql://ana@host/shop?sslpassword=hunter2"},
        {"url": "mssql+pyodbc:///?odbc_connect=UID%3Dana%3BPWD%3Dhunter2"},
        {"url": "duckdb:///md:shop?motherduck_token=hunter2"},
        {"url": "host=host password=hunter2"},
        {"url": {"password": "hunter2"}},
        {"password": "hunter2"},
        {"password_env": "hunter2!"},
    ],
)
def test_a_password_in_the_spec_is_refused_and_not_repeated(db, options):
    for configured in (db.source, db.output):
        with pytest.raises(InputError) as caught:
            configured(table="t", **options)
        assert "hunter2" not in chain(caught.value)


@ONE
def test_an_unset_variable_is_explained_and_not_repeated(db):
    with pytest.raises(InputError, match="is not set") as caught:
        db.read(table="t", password_env="hunter2")
    assert "hunter2" not in chain(caught.value)


@ONE
def test_a_server_that_is_down_is_found_by_the_check(db):
    url = f"postgresql+psycopg://ana@/shop?host={db.folder}"
    with pytest.raises(InputError, match=r"output\.url: cannot connect .* server is running"):
        db.output(url=url).check(db.folder, None)


@SERVERS
def test_a_wrong_password_is_explained_and_not_repeated(db, monkeypatch):
    monkeypatch.setenv("WRONG", "hunter2 @/%")
    with pytest.raises(
        InputError, match=r"password authentication failed|: Access denied"
    ) as caught:
        db.read(table="t", password_env="WRONG")
    assert "hunter2" not in chain(caught.value)


@POSTGRES
def test_a_drivers_error_is_scrubbed(db):
    password = os.environ[db.address["password_env"]]
    with pytest.raises(InputError, match=r"\*\*\*") as caught:
        db.read(query=f"SELECT CAST('{password}x' AS INT)")
    assert password not in chain(caught.value)


@SERVERS
def test_the_password_reaches_no_saved_run_log_or_message(sales, cli, caplog):
    caplog.set_level(logging.DEBUG)
    data = {"source": "sql", **sales.address, "table": "sales", "id": "shop", "target": "units"}
    spec = {"data": data, "horizon": 1, "models": {"m": "naive"}, "backtest": {"folds": 0}}
    (sales.folder / "spec.yaml").write_text(str(spec))
    done = cli("run", "spec.yaml", "--out", "run")
    saved = [path.read_bytes() for path in (sales.folder / "run").rglob("*") if path.is_file()]
    assert done.status == 0, done.err
    everything = b"".join(saved) + (done.out + done.err + caplog.text).encode()
    assert sales.address["password_env"].encode() in everything
    assert os.environ[sales.address["password_env"]].encode() not in everything

import pytest

from manycast import InputError

EVERYWHERE = [
    "DELETE FROM sales RETURNING *",
    "TRUNCATE sales",
    "/* SELECT */ DROP TABLE sales",
    "CREATE TABLE made AS SELECT * FROM sales",
    "SELECT * INTO made FROM sales",
    "SELECT 1; COMMIT; DROP TABLE sales",
    "WITH x AS (SELECT 1) DELETE FROM sales RETURNING *",
    "-- nothing",
]
# Most of these get past a read-only connection.
BY_DATABASE = {
    "sqlite": ["VACUUM INTO '{file}'", "ATTACH '{file}' AS other", "PRAGMA journal_mode = WAL"],
    "duckdb": [
        "COPY sales TO '{file}'",
        "EXPORT DATABASE '{file}'",
        "SELECT ';'; COPY sales TO '{file}'; SELECT 1",
        "WITH x AS (COPY sales TO '{file}') SELECT * FROM x",
        "WITH x AS (SELECT 1) COPY x TO '{file}'",
    ],
    "postgresql": [
        "ROLLBACK; DROP TABLE sales; COMMIT",
        "SELECT '\\'; COMMIT; BEGIN READ WRITE; DROP TABLE sales; COMMIT; --'",
        "WITH gone AS (DELETE FROM sales RETURNING *) SELECT * FROM gone",
    ],
    "mariadb": [
        "SET STATEMENT tx_read_only = 0 FOR TRUNCATE sales",
        "SELECT * FROM sales INTO OUTFILE 'sales.txt'",
        "SELECT * FROM sales /*! INTO OUTFILE 'sales.txt' */",
        "SELECT 1--1 INTO OUTFILE 'sales.txt'",
        "/*M! TRUNCATE sales */",
    ],
}
HARMLESS = {
    "sqlite": ["SELECT ';' AS [into;]", "VALUES (';')"],
    "duckdb": [
        "FROM (SELECT ';')",
        "SELECT v FROM (UNPIVOT (SELECT ';' AS a) ON a INTO NAME n VALUE v)",
        "SELECT ';' AS copy",
    ],
    "postgresql": ["SELECT $a$;$a$", r"SELECT right(E'\';', 1)", "/* /* ; */ ; */ (SELECT ';')"],
    "mariadb": [r"SELECT right('\';', 1) AS `into`", '# it\'s; fine\nSELECT ";"'],
}


def test_no_statement_changes_a_table_or_writes_a_file(sales):
    before = {path: path.read_bytes() for path in sales.folder.iterdir()}
    for query in EVERYWHERE + BY_DATABASE[sales.kind]:
        with pytest.raises(InputError, match=r"data\.query") as caught:
            sales.read(query=query.format(file=sales.folder / "made"))
        # That would be the complaint about a statement that had run.
        assert "does not return rows" not in str(caught.value), query
    assert {path: path.read_bytes() for path in sales.folder.iterdir()} == before
    assert sales.run("SELECT count(*) FROM sales") == [(12,)]
    with pytest.raises(InputError, match="no table 'made'"):
        sales.read(table="made")


def test_quoted_text_and_comments_are_not_taken_for_statements(db):
    common = "-- it's; DROP\nwith t AS (SELECT ';' AS \"into\") /* ; */ SELECT * FROM t; -- end"
    for query in [common, *HARMLESS[db.kind]]:
        assert db.read(query=query).to_numpy().tolist() == [[";"]], query


@pytest.mark.parametrize("db", ["mariadb"], indirect=True)
@pytest.mark.parametrize("engine", ["InnoDB", "MyISAM", "Aria"])
def test_a_function_or_a_sequence_cannot_write(sales, engine):
    sales.run(
        f"ALTER TABLE sales ENGINE={engine}",
        "CREATE FUNCTION wipe() RETURNS INT BEGIN DELETE FROM sales; RETURN 1; END",
        "CREATE VIEW wiping AS SELECT wipe()",
        "CREATE SEQUENCE numbers",
    )
    for source in [
        {"query": "SELECT wipe()"},
        {"table": "wiping"},
        {"query": "SELECT nextval(numbers)"},
    ]:
        with pytest.raises(InputError, match="READ ONLY"):
            sales.read(**source)
    assert sales.run("SELECT count(*), nextval(numbers) FROM sales") == [(12, 1)]

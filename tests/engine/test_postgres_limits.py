"""Where PostgreSQL would alter a value, or blame a row for what is the table's fault, without a word."""

import subprocess
import tempfile
from decimal import Decimal
from pathlib import Path

import pytest

from tests.engine.harness import Database, Job, sampled
from tests.support.postgres import Postgres

TRIGGER = """
    create table lines (id bigint primary key, note text);
    create function refuse() returns trigger language plpgsql as $$ begin {}; end $$;
    create trigger refuse before insert on lines for each {} execute function refuse()
"""


@pytest.fixture
def db(postgres_url):
    return Database(postgres_url)


@pytest.fixture
def job(pg_job):
    pg_job.source["columns"] = []
    pg_job.spec |= {"rules": [], "skipLimit": 100}
    return pg_job


@pytest.mark.parametrize(
    ("tables", "reason", "cause"),
    [
        (
            "create table lines (id int primary key, n smallserial); select setval('lines_n_seq', 32767)",
            "DatabaseError",
            "maximum value of sequence",
        ),
        (  # The sequence runs out only in the search for the refused row.
            "create table lines (id int primary key check (id > 1), n smallserial);select setval('lines_n_seq', 32766)",
            "DatabaseError",
            "maximum value of sequence",
        ),
        (
            "create sequence s start 2147483648; create table lines (id int primary key, n int default nextval('s'))",
            "DatabaseError",
            "The default of n",
        ),
        (TRIGGER.format("raise exception 'closed for the audit'", "statement"), "DatabaseError", "P0001"),
        (
            "create domain code as text not null; create domain port as code;"
            "create table lines (id int primary key, port port)",
            "TableUnusable",
            "needs a value for port",
        ),
    ],
)
def test_a_table_that_takes_no_row_is_a_fault_and_blames_none(job, db, tables, reason, cause):
    db.script(tables)

    assert cause in job.fail(reason, "id\n1\n2\n3\n").error.message
    assert db.ledger() == []


@pytest.mark.parametrize(
    ("tables", "reason"),
    [
        ("create table lines (id int primary key, note tsvector)", "DatabaseError"),
        ("create table lines (id int primary key, note regclass)", "DatabaseError"),
        (TRIGGER.format("raise insufficient_privilege using message = new.note", "row"), "AccessDenied"),
    ],
)
def test_an_error_that_quotes_a_value_under_another_code_is_not_passed_on(job, db, tables, reason):
    db.script(tables)

    assert "confidential" not in job.fail(reason, "id,note\n1,'confidential\n").model_dump_json()


def test_sound_defaults_leave_a_bad_value_to_its_row(job, db):
    db.script("""
        create table lines (
            id int primary key, host inet, n serial, at timestamptz default now(), note text default '100%',
            twice int generated always as (id * 2) stored
        )
    """)
    report = job.run("id,host\n1,nowhere\n2,::1\n2000000000,::1\n")

    assert (report.reasons, db.ids()) == ({"TARGET_REFUSED": 2}, [2])


def test_a_domain_gives_its_default(job, db):
    db.script("""
        create domain units as int default 5; create domain code as text not null;
        create table lines (id int primary key, units units not null, codes code[])
    """)
    job.run("id\n1\n")

    assert db.rows("*") == [(1, 5, None)]


def test_new_rows_go_by_the_tables_rules(job, db):
    db.script("""
        create table lines (id int primary key); create table archive (id int);
        create rule old as on insert to lines where new.id < 0 do instead insert into archive values (new.id)
    """)
    job.run("id\n-1\n1\n")

    assert (db.ids(), db.rows(table="archive")) == ([1], [(-1,)])


def test_types_that_only_the_server_reads_round_and_cut_nothing(job, db):
    cases = {
        "numeric(8,2)[]": ("{1.50,2.500}", "{1,1.005}"),
        "price[]": ("{1.50}", "{1.005}"),
        "timestamp(0)[]": ("{2027-01-01 10:00:00.0}", "{2027-01-01 10:00:00.5}"),
        "interval(1)": ("00:00:01.5", "00:00:01.55"),
        "timetz(0)": ("10:00:00+01", "10:00:00.5+01"),
        "name": ("x" * 63, "x" * 62 + "é"),
        '"char"': ("a", "ab"),
    }
    columns = {f"c{at}": kind for at, kind in enumerate(cases)}
    db.script(f"""
        create domain price as numeric(8,2); create type state as enum ('new');
        create table lines (id int primary key, states state[], {", ".join(map(" ".join, columns.items()))})
    """)
    rows = [[pair[kind == unfit] for kind, pair in cases.items()] for unfit in (None, *cases)]
    lines = [f"{at},{{new}}," + ",".join(f'"{each}"' for each in row) for at, row in enumerate(rows)]

    report = job.run("\n".join([",".join(["id", "states", *columns]), *lines]))

    assert [(each.reason, each.column) for each in report.rejections] == [("INVALID_VALUE", each) for each in columns]
    assert db.ids() == [0]


@pytest.mark.skipif(not Path("/usr/share/i18n/locales/de_DE").exists(), reason="needs glibc's locale sources")
def test_money_is_the_same_amount_in_any_locale(tmp_path, monkeypatch):
    with tempfile.TemporaryDirectory() as locales:
        Path(locales).chmod(0o755)
        for source in ("de_DE", "is_IS"):  # Both write a decimal comma. The króna has no cents.
            subprocess.run(["localedef", "-i", source, "-f", "ISO-8859-15", f"{locales}/{source}"], check=True)
        monkeypatch.setenv("LOCPATH", locales)
        with Postgres() as server:
            results = []
            for locale in ("de_DE", "is_IS"):
                db = Database(f"{server.new_database()}?options=-c%20lc_monetary%3D{locale}")
                db.script("create table lines (id int primary key, fee money, fees money[])")
                job = Job(tmp_path, db)
                job.source["columns"] = [{"name": "fees", "expr": "[fee]"}]
                report = job.run("id,fee\n1,1.25\n2,-7000\n", rules=[], skipLimit=1)
                results.append((sampled(report), db.rows("fee::numeric, fees[1]::numeric")))

    assert results == [
        ([], [(-7000, -7000), (Decimal("1.25"), Decimal("1.25"))]),
        ([("1", "INVALID_VALUE")], [(-7000, -7000)]),
    ]


def test_a_name_in_a_connection_error_is_not_taken_for_its_cause(bare_job, postgres):
    Database(postgres.url()).script("create database certificates allow_connections false")

    report = bare_job.fail("DatabaseUnavailable", "id,units\n1,1\n", database={"url": postgres.url("certificates")})

    assert report.transient

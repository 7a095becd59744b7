"""In a table that refers to itself, only a bad row and the new rows that depend on it are refused."""

from random import Random

import pytest

from tests.engine.harness import sampled, typed

TABLE = """
    create table lines (
        id bigint primary key, units integer check (units != 2),
        parent bigint references lines (id), partner integer references lines
    )
"""
MISSING = 999_999


@pytest.fixture
def load(job, db):
    """Takes {id: (units, parent, partner)}, and returns the keys of the open ledger entries."""
    db.script(TABLE)
    job.source["columns"] = typed(id="bigint", units="integer", parent="bigint", partner="integer")

    def run(rows):
        lines = (",".join("" if each is None else str(each) for each in (key, *row)) for key, row in rows.items())
        job.run("id,units,parent,partner\n" + "\n".join(lines), skipLimit="100%")
        return {int(key) for key, _, disposition in db.ledger() if disposition == "OPEN"}

    return run


def test_a_row_is_not_refused_because_its_parent_comes_later(job, db):
    db.script("create table lines (id bigint primary key, parent bigint references lines (id))")
    job.source["columns"] = typed(id="bigint", parent="bigint")

    report = job.run("id,parent\n1,2\n2,3\n3,4\n4,\n5,99\n", rules=[], skipLimit=1)

    assert (sampled(report), db.ids()) == ([("5", "TARGET_REFUSED")], [1, 2, 3, 4])


def test_pairs_that_refer_to_each_other_outlast_bad_rows(load, db):
    bad = {-n: (1, MISSING, None) for n in range(1, 4)}

    assert load(bad | {n: (1, None, n ^ 1) for n in range(6000)}) == set(bad)
    assert db.ids() == list(range(6000))


def test_a_long_shuffled_chain_loads_whole(load, db):
    keys = Random(1).sample(range(1, 3000), 2999)

    assert load({n: (1, n - 1, None) for n in keys} | {0: (1, None, None), -1: (2, None, None)}) == {-1}
    assert db.ids() == list(range(3000))


def test_each_row_of_a_refused_cycle_has_its_own_message(load, db):
    assert load({1: (2, None, 2), 2: (1, None, 1)}) == {1, 2}

    own, partners = (str(expected).lower() for _, expected in db.ledger("row_key, cast(expected as text)"))
    assert ("check" in own, "foreign" in own, "check" in partners, "foreign" in partners) == (True, False, False, True)


def test_a_later_parent_is_found_under_a_key_that_only_the_table_matches(job, db):
    if db.is_postgres:
        db.script("create extension citext")
    kind = "citext" if db.is_postgres else "text collate nocase"
    db.script(f"create table lines (id {kind} primary key, parent {kind} references lines (id))")
    job.source["columns"] = []

    job.run("id,parent\nb,C\na,B\nc,D\nd,\ne,X\n", rules=[], skipLimit=1)

    assert db.ids() == ["a", "b", "c", "d"]


def test_a_cycle_is_found_under_a_composite_key(job, db):
    db.script("""
        create table lines (
            id bigint primary key, site text, "Code" integer, above integer, unique (site, "Code"),
            foreign key (site, above) references LINES (site, "Code")
        )
    """)
    job.source["columns"] = typed(id="bigint", code="integer", above="integer")
    rows = "id,site,code,above\n1,a,1,2\n2,a,2,1\n3,b,1,2\n"

    job.run(rows, rules=[], skipLimit=1)

    assert db.ids() == [1, 2]


def test_a_key_that_its_domain_refuses_is_one_refused_row(job, db):
    kind = "positive" if db.is_postgres else "bigint check (id > 0)"
    if db.is_postgres:
        db.script("create domain positive as bigint check (value > 0)")
    db.script(f"create table lines (id {kind} primary key, units integer references lines)")

    job.run("id,units\n1,2\n-1,1\n2,1\n", skipLimit=1)

    assert db.ids() == [1, 2]


@pytest.mark.parametrize(("seed", "size"), [(1, 40), (2, 40), (3, 300), (4, 2500)])
def test_random_references_on_a_first_load_and_after_it(load, db, seed, size):
    random, stored = Random(seed), {}

    def reference(key, count):
        near = min(max(key + random.randint(-3, 3), 0), count - 1)
        return random.choices([None, near, random.randrange(count), MISSING], [35, 55, 8, 2])[0]

    for count in (size, size * 3 // 2):
        rows = {
            key: (random.choices([1, 3, 2], [49, 49, 2])[0], reference(key, count), reference(key, count))
            for key in random.sample(range(count), count)
        }
        good = {key for key, row in rows.items() if row[0] != 2}
        present = None
        while present != (present := {None, *good, *stored}):
            good = {key for key in good if present.issuperset(rows[key][1:])}
        stored |= {key: rows[key] for key in good}

        assert load(rows) == rows.keys() - good
        assert db.rows("id, units, parent, partner") == sorted((key, *row) for key, row in stored.items())

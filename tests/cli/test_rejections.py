"""`tally rejections`."""

import csv
import io
import json
import re
from subprocess import PIPE, Popen
from sysconfig import get_path

import pytest
import yaml

from tests.cli.conftest import LINES, invoke

WAIVER = {"name": "returns", "reason": "INVALID_UNITS", "where": "units < 0", "action": "Drop", "by": "port-ops"}


def listed(result):
    assert result.exit_code == 0, result.stderr
    return [(e["manifest"], e["row_key"], e["reason"], e["disposition"]) for e in json.loads(result.stdout)["items"]]


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def history(request, site):
    """A job in whose second run key 2 is waived, 3 is mended and 4 is still bad."""
    ledger = request.param == "sqlite" or request.getfixturevalue("postgres").new_database()
    job = site.ran(ledger=ledger)
    return site.ran(LINES.replace("x", "9"), job, ledger, waivers=[WAIVER | {"note": "Credited by hand"}])


def test_the_sample_needs_no_database(site):
    result = site.tally("rejections", site.ran())
    assert re.search(r"M-1 +2 +INVALID_UNITS .*lines.csv:3 +OPEN", result.stdout)
    assert len(result.stdout.splitlines()) == 4
    assert "2 INVALID_UNITS, 1 INVALID_VALUE" in result.stderr


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ([], "24"),
        (["--manifest", "M-2"], "4"),
        (["--disposition", "waived"], "2"),
        (["--reason", "invalid_value"], ""),
        (["--sample", "--key", "3"], ""),
        (["--all"], "234"),
        (["--all", "--manifest", "M-1"], "23"),
        (["--all", "--reason", "invalid_value"], "3"),
        (["--disposition", "RESOLVED", "--disposition", "OPEN"], "34"),
        (["--key", "3"], "3"),
        (["--line", "4"], "3"),
        (["--sample", "--line", "6"], "4"),
        (["--key", "' or 1=1 --"], ""),
    ],
)
def test_filters(site, history, options, keys):
    entries = listed(site.tally("rejections", history, "-o", "json", *options))
    assert sorted(key for _, key, _, _ in entries) == list(keys)


def test_a_key_has_its_whole_story(site, history):
    lines = site.tally("rejections", history, "--key", 2).stdout.splitlines()
    story = dict(re.split(": +", line, maxsplit=1) for line in lines)
    assert story["Where"] == "lines.csv:3"
    assert (story["Expected"], story["Actual"]) == ("units > 0", "units = -3")
    assert (story["Disposition"], story["Waiver"]) == ("WAIVED", "returns, by port-ops")
    assert story["Note"] == "Credited by hand"
    assert story["First seen"].split()[-1] != story["Last seen"].split()[-1]


def test_a_line_has_the_story_of_its_row(site, history):
    assert re.search(r"Key: +2\n(.*\n)+Actual: +units = -3", site.tally("rejections", history, "--line", 3).stdout)


def test_part_of_a_key_is_answered_with_how_to_write_it(site):
    job = site.ran(ledger=True, key=["id", "manifest"])
    assert "for several columns" in site.tally("rejections", job, "--key", 2).stderr
    assert "units = -3" in site.tally("rejections", job, "--key", '["2","M-1"]').stdout


def test_yaml_says_what_json_says(site, history):
    as_json, as_yaml = (site.tally("rejections", history, "--all", "-o", each).stdout for each in ("json", "yaml"))
    assert yaml.safe_load(as_yaml) == json.loads(as_json)


def test_a_database_url_needs_no_cluster(site, tmp_path):
    job = site.ran(ledger=True)
    options = ["-n", site.api.namespace, "--database-url", f"sqlite:///{site.folder}/{job}.db", "-o", "json"]
    assert len(listed(invoke(tmp_path / "none", "rejections", job, *options))) == 3


def test_a_cut_sample_says_so(site):
    job = site.ran("manifest,id,units\n" + "".join(f"M,{n},0\n" for n in range(150)), ledger=True)
    assert "holds only 100 of its rejections. --all reads the ledger." in site.tally("rejections", job).stderr
    assert len(site.tally("rejections", job, "--all").stdout.splitlines()) == 151


def test_a_pager_that_stops_reading_does_not_block_runs(site):
    job = site.ran("manifest,id,units\n" + "".join(f"M,{n},0\n" for n in range(5000)), ledger=True)
    command = [f"{get_path('scripts')}/tally", "rejections", job, "--all", "-ocsv", "--kubeconfig", site.kubeconfig]
    with Popen(command, stdout=PIPE) as export:
        assert b"row_key" in export.stdout.readline()
        assert site.api.finished(site.api.run(job))["phase"] == "SUCCEEDED"
        assert len(export.stdout.readlines()) == 5000


def test_a_run_that_read_nothing_is_not_taken_for_a_clean_one(site):
    job = site.ran()
    site.ran("", job)
    result = site.tally("rejections", job, "-o", "json")
    assert "is FAILED and reports no rows" in result.stderr
    assert len(listed(result)) == 3


def test_data_stays_text_in_a_spreadsheet_and_on_a_terminal(site):
    keys = {"=1+1": "'=1+1", "@SUM(A1)": "'@SUM(A1)", "+1": "'+1", "-2+3": "'-2+3", "a;=1": "a;'=1"}
    keys |= {same: same for same in ("-7", "Kraków", "a\x1b[2Jb")}
    job = site.ran("manifest,id,units\n" + "".join(f"M,{key},0\n" for key in keys), ledger=True)
    exported = site.tally("rejections", job, "--all", "-o", "csv").stdout_bytes
    assert exported.startswith("\ufeff".encode())
    assert {row["row_key"] for row in csv.DictReader(io.StringIO(exported.decode("utf-8-sig")))} == set(keys.values())
    assert r"a\x1b[2Jb" in site.tally("rejections", job, "--all").stdout


def test_a_ledger_out_of_reach_is_explained_without_its_password(site, postgres):
    job = site.job(ledger=f"postgresql://nobody:hunter2@127.0.0.1:{postgres.port}/none")
    result = site.tally("rejections", job, "--all")
    assert result.exit_code == 1
    assert "--database-url" in result.stderr
    assert "hunter2" not in result.output
    site.api.delete("secrets", job)
    assert f'secrets "{job}" not found' in site.tally("rejections", job, "--all").stderr
    assert "keeps no ledger" in site.tally("rejections", site.job(), "--all").stderr

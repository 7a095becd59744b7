"""The engine beside its peers. Contenders take turns, and each one's result is checked against the other's."""

import json
import shutil
from pathlib import Path

import psycopg

from benchmarks.data import inputs, peers
from benchmarks.data.bench import Bench, Json, Worker, expect

CREATE = f"create table lines {inputs.TABLE}"
ONE_IN_A_HUNDRED = "n % 100 = 50"


def _digest(bench: Bench, table: str) -> object:
    row = "id, booking_id, container, units, kg, loaded_on, port, description"
    return bench.sql(f"select count(*), sum(hashtextextended(concat_ws(',', {row}), 0)) from {table}")


def copy_in(bench: Bench, path: Path, table: str = "lines") -> None:
    with (
        psycopg.connect(bench.url) as connection,
        connection.cursor().copy(f"copy {table} from stdin (format csv, header)".encode()) as copy,
        path.open("rb") as file,
    ):
        while chunk := file.read(1 << 17):
            copy.write(chunk)


def load(bench: Bench) -> Json:
    first = inputs.save(inputs.lines(bench.rows), bench.folder / "first.csv")
    second = inputs.save(inputs.lines(bench.rows, changed=ONE_IN_A_HUNDRED), bench.folder / "second.csv")
    peers.python()
    for _ in range(bench.repeats):
        bench.empty(CREATE)
        shutil.rmtree(bench.folder / "dlt", ignore_errors=True)
        for step, path in (("load", first), ("reload", second)):
            with bench.timing(f"{step}: tally process"):
                status = bench.process(inputs.job(path, bench.url))()
            with bench.timing(f"{step}: dlt process"):
                peers.run("dlt_load.py", path, bench.folder / "bookings.csv", bench.url, bench.folder / "dlt")
            expect(_digest(bench, "lines"), _digest(bench, "peer.lines"), "Tally's table beside dlt's")
            expect([(status["counts"]["rejected"],)], bench.sql("select count(*) from peer.rejections"), "rejections")
        expect(status["counts"]["updated"], bench.rows // 100, "rows updated")
    return {
        "dlt over tally, first load": bench.ratio("load: dlt process", "load: tally process"),
        "dlt over tally, 1% changed": bench.ratio("reload: dlt process", "reload: tally process"),
    }


def engine_load(bench: Bench, name: str, path: Path, rows: int) -> int:
    """Returns the worker's peak memory in MiB."""
    bench.empty(CREATE)
    with Worker() as worker:
        with bench.timing(name):
            report = worker.run(inputs.job(path, bench.url))
        expect(report["counts"]["inserted"], rows * 99 // 100, "rows inserted")
        return worker.peak_mib()


def bare_copy(bench: Bench, name: str, path: Path) -> None:
    bench.empty(CREATE)
    with bench.timing(name):
        copy_in(bench, path)


def copy(bench: Bench) -> Json:
    path = inputs.save(inputs.lines(bench.rows), bench.folder / "first.csv")
    for _ in range(bench.repeats):
        bare_copy(bench, "load: bare COPY", path)
        engine_load(bench, "load: engine", path, bench.rows)
    return {"engine over bare COPY": bench.ratio("load: engine", "load: bare COPY")}


def compare(bench: Bench) -> Json:
    ours = inputs.save(f"from ({inputs.lines(bench.rows)}) where id % 1000 != 7", bench.folder / "ours.csv")
    changed = inputs.lines(bench.rows, changed=ONE_IN_A_HUNDRED)
    theirs = inputs.save(f"from ({changed}) where id % 1000 != 9", bench.folder / "theirs.csv")
    columns = ("booking_id", "container", "units", "kg", "loaded_on", "port", "description")
    job = {
        "source": inputs.data_set(ours),
        "key": ["id"],
        "references": [{"name": "theirs", **inputs.data_set(theirs)}],
        "compare": [{"reference": "theirs", "columns": [{"name": name} for name in columns]}],
        "skipLimit": "100%",
    }
    for _ in range(bench.repeats):
        with Worker() as worker, bench.timing("compare: engine"):
            report = worker.run(job)
        peer = json.loads(peers.run("datacompy_compare.py", ours, theirs))
        bench.record("compare: datacompy", peer["seconds"])
        expect(report["reasons"], peer["found"], "Tally's findings beside datacompy's")
    return {"datacompy over engine": bench.ratio("compare: datacompy", "compare: engine")}


def scale(bench: Bench) -> Json:
    """Ten times the rows, in the default 1 GiB. Bare COPY shows how much of the growth is the server's."""
    small = inputs.save(inputs.lines(bench.rows), bench.folder / "first.csv")
    large = inputs.save(inputs.lines(bench.rows * 10), bench.folder / "large.csv")
    peak = 0
    for _ in range(bench.repeats):
        for times, path in ((1, small), (10, large)):
            bare_copy(bench, f"scale: {times}x, bare COPY", path)
            peak = max(peak, engine_load(bench, f"scale: {times}x", path, bench.rows * times))
    with Worker() as worker:
        with bench.timing("scale: 10x again"):
            report = worker.run(inputs.job(large, bench.url))
        expect(report["counts"]["unchanged"], report["counts"]["accepted"], "rows unchanged")
        peak_again = worker.peak_mib()
        large.unlink()
        for repeat in range(bench.repeats):
            spread = inputs.lines(1000, changed=str(repeat + 2))
            few = inputs.save(
                f"select * replace (id * {bench.rows // 100} + 2 as id) from ({spread})", bench.folder / "few.csv"
            )
            with bench.timing("scale: 1,000 rows against that table"):
                expect(worker.run(inputs.job(few, bench.url))["counts"]["updated"], 990, "rows updated")
    return {
        "ten times the rows over one": bench.ratio("scale: 10x", "scale: 1x"),
        "the same for bare COPY": bench.ratio("scale: 10x, bare COPY", "scale: 1x, bare COPY"),
        "peak MiB": peak,
        "peak MiB when run again": peak_again,
    }

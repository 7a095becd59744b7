"""Runs a second, with 1,000 jobs due every second."""

import os
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count, takewhile
from pathlib import Path
from statistics import median

from benchmarks.control import rig
from tally.cli.sandbox.control_plane import ControlPlane
from tally.cli.sandbox.processes import Child
from tally.control import run_status
from tally.control.resources import envelope, read_job, read_run, revision_of, status_body
from tally.control.run_objects import scheduled_run
from tests.support.api import Api

JOB_COUNT = 1000
# Long enough for every job to have written its status, and for pruning to have caught up.
WARM_UP_SECONDS = 75
# Under this load Tally writes a job's status and prunes about twice a minute, so a window holds a whole round.
WINDOW_SECONDS = 45


def _jobs(plane):
    spec = {"intervalSeconds": 1, "history": {"succeeded": 1}}
    rig.create_all(plane, rig.JOBS, (rig.job(f"job-{n}", **spec) for n in range(JOB_COUNT)))


@contextmanager
def tally(plane):
    _jobs(plane)
    with rig.operator(plane):
        yield


@contextmanager
def textbook_kopf(plane):
    _jobs(plane)
    script = Path(__file__).with_name("textbook_kopf.py")
    command = [sys.executable, "-m", "kopf", "run", "--standalone", "--all-namespaces", "--quiet", script]
    child = Child(command, plane.folder / "kopf.log", os.environ | {"KUBECONFIG": str(plane.kubeconfig)})
    try:
        child.wait_until(lambda: rig.run_writes(plane)["status"])
        yield
    finally:
        child.stop()


@contextmanager
def api_server_alone(plane):
    """The same four writes that Tally makes, with nothing to decide, no job status and nobody watching."""
    done, start = threading.Event(), datetime.now(UTC)
    body = Api(plane, "default").job("job-500")
    job = read_job(body, revision_of(body))
    example = read_run(Api(plane, "default").create(scheduled_run(job.key.name, job.revision.uid, start)))
    running = example.status.model_copy(update=run_status.starting(example, job, "heartbeat", start))
    ended = running.model_copy(update=run_status.ending(replace(example, status=running), run_status.SUCCEEDED, start))
    statuses = [running.wire(), ended.wire()]

    async def four_writes(call, number):
        tick = start + timedelta(seconds=number + 1)
        run = await call("POST", rig.RUNS, scheduled_run(job.key.name, job.revision.uid, tick, heartbeat=True))
        path = f"{rig.RUNS}/{run['metadata']['name']}"
        for status in statuses:
            run = await call("PUT", f"{path}/status", status_body("JobRun", envelope(run["metadata"]), status))
        await call("DELETE", path)

    numbers = takewhile(lambda _: not done.is_set(), count())
    writer = threading.Thread(target=rig.for_each, args=(plane, numbers, four_writes))
    writer.start()
    try:
        yield
    finally:
        done.set()
        writer.join()


def _rates(contender):
    with ControlPlane() as plane, contender(plane):
        time.sleep(WARM_UP_SECONDS)
        before, start = rig.run_writes(plane), time.monotonic()
        time.sleep(WINDOW_SECONDS)
        writes, seconds = rig.run_writes(plane) - before, time.monotonic() - start
    return {
        "runs_per_second": round(writes["status"] / 2 / seconds),
        "pruned_per_second": round(writes["DELETE"] / seconds),
    }


def measure(rounds):
    """The contenders take turns, since a shared machine's speed drifts by a third within minutes."""
    turns = [{each.__name__: _rates(each) for each in (tally, textbook_kopf, api_server_alone)} for _ in range(rounds)]
    medians = {name: median(turn[name]["runs_per_second"] for turn in turns) for name in turns[0]}
    ours, *peers = medians
    return {"turns": turns, "medians": medians, "ratios": {peer: medians[ours] / medians[peer] for peer in peers}}

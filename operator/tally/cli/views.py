"""How jobs and runs read on a terminal."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from tally.api.report import Failure, Rejection
from tally.cli.printing import Styled, coloured, facts, relative, shown, table, tallied, when
from tally.cli.resources import Job, Run

_MARKS = {"SUCCEEDED": "✓", "FAILED": "✗", "CANCELLED": "⊘", "RUNNING": "▸", "PENDING": "·"}
_PLACES = {"pod": "in pods", "warm": "in the operator's warm pool", "heartbeat": "nowhere: a heartbeat does no work"}
_STRIP_RUNS, _LISTED_RUNS = 20, 5
# A job's status may trail its ticks by ten seconds.
_TRAILING, _OVERDUE = timedelta(seconds=12), timedelta(minutes=1)


def cause(error: Failure | None) -> str:
    return f"{error.reason}: {error.message}".removesuffix(": ") if error else ""


def by_reason(numbers: dict[str, int] | None) -> str:
    return tallied(dict(Counter(numbers).most_common()))


def row_counts(run: Run) -> str:
    return (tallied(run.status.counts.model_dump()) or "0 read") if run.status.counts else ""


def progress(run: Run) -> str:
    """Where a run that has not ended stands."""
    ready = run.condition("Ready")
    message = ready.message if ready else "waiting for the operator"
    return shown("; ".join(filter(None, [f"{run.phase}: {message}".removesuffix(": "), row_counts(run)])))


def outcome(run: Run) -> str:
    status, ready = run.status, run.condition("Ready")
    retried = f", after {status.attempts} attempts" if (status.attempts or 0) > 1 else ""
    took = f" in {status.duration}" if status.duration else ""
    return facts(
        {
            "Result": Styled(f"{coloured(run.phase)}{took}{retried}"),
            "Cause": cause(status.error) or (run.phase == "CANCELLED" and ready and ready.message),
            "Rows": row_counts(run),
            "Rejections": by_reason(status.reasons),
        }
    )


def sample_table(rejections: Sequence[Rejection], indent: str = "") -> str:
    rows = [(r.manifest, r.key, r.reason, r.column, place(r.file, r.line), coloured(r.disposition)) for r in rejections]
    return table([("MANIFEST", "KEY", "REASON", "COLUMN", "WHERE", "DISPOSITION"), *rows], indent)


def place(file: str | None, line: int | None) -> str:
    return f"{file}:{line}" if file and line else f"line {line}" if line else file or ""


def state(job: Job, runs: Sequence[Run]) -> tuple[str, str]:
    """One word for the job, and why."""
    status, stalled = job.status, job.condition("Stalled")
    if status.observed_generation != job.body["metadata"]["generation"]:
        return "Unseen", "no operator has seen this spec yet"
    if stalled and stalled.status == "True":
        return "Stalled", stalled.message
    active = sorted((run for run in runs if not run.ended), key=lambda run: run.phase != "RUNNING")
    if late := _late(job, active[0] if active else None):
        return "Overdue", f"{late}: check that the operator is running"
    if active:
        more = f" (and {len(active) - 1} more)" if active[1:] else ""
        word = "Running" if active[0].phase == "RUNNING" else "Waiting"
        return word, f"{active[0].name} is {progress(active[0])}{more}"
    if not job.body["spec"]["enabled"]:
        return "Disabled", "no ticks; `tally run` still works"
    return "Idle", ""


def _late(job: Job, run: Run | None) -> str:
    """What an operator would have done by now. A tick that is skipped moves `nextRunAt` too."""
    long_ago, timeout = datetime.now(UTC) - _OVERDUE, timedelta(seconds=job.body["spec"]["timeoutSeconds"])
    if job.status.next_run_at and job.status.next_run_at < long_ago:
        return "the next run is late"
    if run and run.status.started_at:
        return f"{run.name} is past its timeout" if run.status.started_at + timeout < long_ago else ""
    if run and not run.condition("Ready"):
        created = datetime.fromisoformat(run.body["metadata"]["creationTimestamp"])
        return f"{run.name} has not been taken up" if created < long_ago else ""
    return ""


def strip(runs: Sequence[Run]) -> Styled:
    return Styled("".join(coloured(run.phase, _MARKS[run.phase]) for run in runs[-_STRIP_RUNS:]) or "-")


def overview(jobs: Sequence[tuple[Job, list[Run]]], *, namespaces: bool) -> str:
    rows: list[Sequence[object]] = [
        ("NAMESPACE", "NAME", "STATE", "RECENT", "LAST FAILURE", "NEXT RUN", "OPEN", "EXECUTOR")
    ]
    for job, runs in jobs:
        status, failure, upcoming = job.status, job.status.last_failure, next_run(job)
        rows.append(
            (
                job.namespace,
                job.name,
                coloured(state(job, runs)[0]),
                strip(runs),
                failure and failure.error and f"{failure.error.reason}, {relative(failure.completed_at)}",
                upcoming and relative(upcoming),
                None if status.open_rejections is None else sum(status.open_rejections.values()),
                status.executor,
            )
        )
    return table(row if namespaces else row[1:] for row in rows)


def detail(job: Job, runs: Sequence[Run]) -> str:
    status, (word, why) = job.status, state(job, runs)
    success, failure, upcoming = status.last_success, status.last_failure, next_run(job)
    summary = facts(
        {
            "Job": f"{job.namespace}/{job.name}",
            "State": Styled(coloured(word) + (f": {shown(why)}" if why else "")),
            "Schedule": status.schedule,
            "Next run": upcoming and when(upcoming),
            "Executes": status.executor and _PLACES[status.executor],
            "Recent runs": runs and Styled(f"{strip(runs)} (newest last)"),
            "All runs": tallied(status.counts.model_dump()),
            "Last success": success and f"{when(success.completed_at)}, {success.run}",
            "Last failure": f"{when(failure.completed_at)}, {failure.run}" if failure else "none",
            "Its cause": failure and cause(failure.error),
            "Open rejections": status.open_rejections is not None and (by_reason(status.open_rejections) or "none"),
        }
    )
    if not runs:
        return summary
    rows = [_run_row(run) for run in runs[-_LISTED_RUNS:]]
    return f"{summary}\n\n{table([('RUN', 'TRIGGER', 'PHASE', 'READ', 'REJECTED', 'DURATION', 'STARTED'), *rows])}"


def next_run(job: Job) -> datetime | None:
    """A status is written at most every ten seconds, so a short interval has moved on since."""
    written, interval, now = job.status.next_run_at, job.body["spec"].get("intervalSeconds"), datetime.now(UTC)
    if written and interval and now - _TRAILING < written < now:
        return now + (written - now) % timedelta(seconds=interval)
    return written


def _run_row(run: Run) -> Sequence[object]:
    status, counts = run.status, run.status.counts
    read, rejected = (counts.read, counts.rejected) if counts else (None, None)
    started = status.started_at and relative(status.started_at)
    return run.name, status.trigger, coloured(run.phase), read, rejected, status.duration, started

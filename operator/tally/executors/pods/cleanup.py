"""Stops a run's pods and clears its Jobs away."""

import asyncio
from contextlib import suppress

from tally.api.base import Json
from tally.control.ports import Clock, Cluster, NotFound, Refused
from tally.executors.pods import causes

# The run's final write comes after its release. If the operator dies between the two, its successor must still find
# the Job, or it would run the attempt a second time.
LINGER_SECONDS = 30
_DEAD_NODE_SECONDS = 30
_POLL_SECONDS = 0.25
# Without a policy, deleting a Job leaves its pods running.
_WITH_PODS = {"propagationPolicy": "Background"}


async def clear_away(cluster: Cluster, clock: Clock, namespace: str, labels: str, *, keep_logs: bool) -> None:
    """Returns once no worker of the selected Jobs runs. May be repeated after any failure."""
    jobs = [job async for job in cluster.scan("jobs", namespace, labels=labels)]
    pods = await _pods(cluster, namespace, labels)
    for job in jobs:
        with suppress(NotFound):
            await _stop(cluster, job, [pod for pod in pods if _belongs(pod, job)], keep_logs=keep_logs)
    if not (unended := [pod for pod in pods if not causes.ended(pod, clock())]):
        return
    grace = max(pod["spec"]["terminationGracePeriodSeconds"] for pod in unended)
    with suppress(TimeoutError):
        async with asyncio.timeout(grace + _DEAD_NODE_SECONDS):
            while not all(causes.ended(pod, clock()) for pod in await _pods(cluster, namespace, labels)):
                await asyncio.sleep(_POLL_SECONDS)


async def _stop(cluster: Cluster, job: Json, pods: list[Json], *, keep_logs: bool) -> None:
    namespace, name = job["metadata"]["namespace"], job["metadata"]["name"]
    if not causes.job_ended(job) and sum(map(causes.started, pods)) < job["spec"]["completions"]:
        # It might yet start a pod.
        await cluster.delete("jobs", namespace, name, _WITH_PODS)
        return
    try:
        for pod in filter(causes.runs_anything, pods):
            # Unlike deleting the pod, this keeps its log.
            with suppress(NotFound):
                await cluster.patch("pods", namespace, pod["metadata"]["name"], {"spec": {"activeDeadlineSeconds": 1}})
    except Refused:
        # By a policy, or by a quota whose scope is pods with a deadline. Stopping matters more than the log.
        await cluster.delete("jobs", namespace, name, _WITH_PODS)
        return
    if not keep_logs:
        await cluster.patch("jobs", namespace, name, {"spec": {"ttlSecondsAfterFinished": LINGER_SECONDS}})


async def _pods(cluster: Cluster, namespace: str, labels: str) -> list[Json]:
    return [pod async for pod in cluster.scan("pods", namespace, labels=labels)]


def _belongs(pod: Json, job: Json) -> bool:
    return any(owner["uid"] == job["metadata"]["uid"] for owner in pod["metadata"].get("ownerReferences", ()))

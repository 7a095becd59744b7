"""One run per tick through crashes, lost replies, broken watches and two replicas."""

from collections import Counter
from datetime import datetime

import pytest

from tally.control.run_objects import scheduled_run
from tests.operator.looking import edit, in_phase, more_ticks, most_running, observed, phases, status, ticks
from tests.support.waiting import eventually


def holder(api):
    return api.get("leases", "tally")["spec"].get("holderIdentity")


def assert_every_tick_is_accounted_for_once(api, job, events, first_mark):
    """Stops a 1 s job, and holds its books against what the watch saw."""
    edit(api, job, enabled=False)

    def balanced():
        books = status(api, job)
        ran = Counter(body["metadata"]["uid"] for kind, body in list(events) if body["status"]["phase"] == "SUCCEEDED")
        assert not books["active"] and books["counts"]["succeeded"] == len(ran)
        elapsed = datetime.fromisoformat(books["lastTickAt"]) - datetime.fromisoformat(first_mark["nextRunAt"])
        assert sum(books["counts"].values()) - sum(first_mark["counts"].values()) == elapsed.total_seconds() + 1
        return True

    eventually(balanced)
    executed = {body["metadata"]["uid"]: body["metadata"]["name"] for _, body in events if "id" in body["status"]}
    assert len(set(executed.values())) == len(executed)


def start_ticking(api, job, **spec):
    """Returns the status from before the job's first tick."""
    with api.watch("reconcilejobs") as events:
        api.job(job, intervalSeconds=1, **spec)
        return eventually(lambda: [body["status"] for _, body in list(events) if "nextRunAt" in body["status"]])[0]


def test_a_crash_between_creating_a_run_and_recording_the_tick_doubles_nothing(api, start_operator, proxy):
    operator = start_operator(kubeconfig=proxy.kubeconfig)
    with api.watch("jobruns") as events:
        first = start_ticking(api, "beat", history={"succeeded": 0})
        eventually(lambda: any(kind == "DELETED" for kind, _ in list(events)))
        proxy.fault = lambda call: "reset" if call.is_a("PUT", "reconcilejobs", "status") else None
        more_ticks(events, "beat", 2)
        operator.kill()
        assert max(ticks(events, "beat")) > datetime.fromisoformat(status(api, "beat")["lastTickAt"])
        proxy.fault = lambda call: None
        operator.start()
        more_ticks(events, "beat", 1)
        assert_every_tick_is_accounted_for_once(api, "beat", events, first)
    eventually(lambda: not api.runs("beat"))


@pytest.mark.parametrize("fate", ["lose reply", "reset", 500])
def test_every_write_can_fail_once(api, start_operator, proxy, fate):
    start_operator(kubeconfig=proxy.kubeconfig)
    failed = set()

    def first_try_fails(call):
        if call.method != "GET" and "tally.dev" in call.path and (call.path, call.body) not in failed:
            failed.add((call.path, call.body))
            return fate
        return None

    with api.watch("jobruns") as events:
        first = start_ticking(api, "beat", history={"succeeded": 1})
        proxy.fault = first_try_fails
        more_ticks(events, "beat", 3)
        assert_every_tick_is_accounted_for_once(api, "beat", events, first)
    assert len(failed) >= 9
    assert max(body["status"].get("attempts", 0) for _, body in events) == 1


def test_a_job_whose_runs_may_not_be_changed_holds_up_no_other(api, start_operator, proxy):
    operator = start_operator(kubeconfig=proxy.kubeconfig)
    api.job("barred")
    observed(api, "barred")
    operator.stop()
    run = api.run("barred", "left-pending")
    proxy.fault = lambda call: 403 if call.method != "GET" and run in call.path else None
    with api.watch("jobruns") as events:
        api.job("beat", intervalSeconds=1)
        operator.start()
        eventually(lambda: "keeps failing: injected" in operator.log)
        more_ticks(events, "beat", 2)
    assert api.get("jobruns", run)["status"]["phase"] == "PENDING"
    proxy.fault = lambda call: None
    assert api.finished(run)["phase"] == "SUCCEEDED"


def test_a_create_that_lands_after_its_run_was_pruned_does_not_execute(api, operator):
    with api.watch("jobruns") as events:
        uid = api.job("beat", intervalSeconds=1, history={"succeeded": 0})["metadata"]["uid"]
        pruned = eventually(lambda: [body for kind, body in list(events) if kind == "DELETED"])[0]
        late = api.create(scheduled_run("beat", uid, datetime.fromisoformat(pruned["spec"]["scheduledAt"])))
        assert late["metadata"]["name"] == pruned["metadata"]["name"]

        def fate():
            return [
                (kind, body["status"]["phase"])
                for kind, body in list(events)
                if body["metadata"]["uid"] == late["metadata"]["uid"]
            ]

        eventually(lambda: len(fate()) == 2)
    assert fate() == [("ADDED", "PENDING"), ("DELETED", "PENDING")]


def test_a_watch_that_lags_by_seconds_never_lets_two_run_under_forbid(api, start_operator, proxy, gate):
    proxy.watch_delay = 2.5
    start_operator(kubeconfig=proxy.kubeconfig)
    with api.watch("jobruns") as events:
        api.job("slow", intervalSeconds=1, reconcile=gate.reconcile)
        in_phase(api, "slow", "RUNNING")
        requested = api.run("slow")
        eventually(lambda: "conditions" in api.get("jobruns", requested)["status"])
        gate.open()
        api.finished(requested)
        more_ticks(events, "slow", 4)
    assert most_running(events) == 1
    assert max(body["status"].get("attempts", 0) for _, body in events) == 1


@pytest.mark.parametrize("relisted", [False, True])
def test_a_job_deleted_while_the_watch_is_broken_stops_ticking(api, start_operator, proxy, relisted):
    start_operator(kubeconfig=proxy.kubeconfig)
    with api.watch("jobruns") as events:
        api.job("clock", intervalSeconds=1)
        api.job("doomed", intervalSeconds=1)
        more_ticks(events, "doomed", 1)
        proxy.watches_flow.clear()
        api.delete("reconcilejobs", "doomed")
        if relisted:
            proxy.expire_watches()
            proxy.watches_flow.set()

        def stopped():
            before = ticks(events, "doomed")
            more_ticks(events, "clock", 3)
            return ticks(events, "doomed") == before

        eventually(stopped)


def test_the_standby_resumes_a_run_and_the_restart_costs_it_no_attempt(api, start_operator, gate):
    leader, _ = start_operator(), start_operator()
    with api.watch("jobruns") as events:
        api.job("slow", retry={"maxAttempts": 1}, reconcile=gate.reconcile)
        run = api.run("slow")
        eventually(lambda: gate.reached == 1)
        assert leader.stop() == 0
        eventually(lambda: gate.reached == 2)
        gate.open()
        ended = api.finished(run)
        eventually(lambda: phases(events)[run] == ["PENDING", "RUNNING", "SUCCEEDED"])
    assert (ended["attempts"], ended["interruptions"]) == (2, 1)


def test_a_leader_paused_past_its_lease_steps_down_and_doubles_no_tick(api, start_operator):
    leader, standby = start_operator(), start_operator()
    with api.watch("jobruns") as events:
        first = start_ticking(api, "beat", history={"succeeded": 0})
        more_ticks(events, "beat", 2)
        before = holder(api)
        leader.pause()
        eventually(lambda: holder(api) != before)
        more_ticks(events, "beat", 2)
        leader.resume()
        eventually(lambda: "Lost the Lease" in leader.log)
        standby.stop()
        eventually(lambda: holder(api) == before)
        more_ticks(events, "beat", 2)
        assert_every_tick_is_accounted_for_once(api, "beat", events, first)


def test_a_leader_that_cannot_renew_starts_nothing_and_keeps_its_running_work(api, start_operator, proxy, gate):
    operator = start_operator(kubeconfig=proxy.kubeconfig)
    api.job("slow", reconcile=gate.reconcile)
    api.job("idle")
    observed(api, "idle")
    run = api.run("slow")
    eventually(lambda: gate.reached)

    def refused_renewals():
        return sum(call.is_a("PUT", "leases") for call in proxy.calls[since:])

    since, proxy.fault = len(proxy.calls), lambda call: 500 if "leases" in call.path else None
    eventually(lambda: refused_renewals() >= 8)
    held_back = api.run("idle", "held-back")
    gate.open()
    since = len(proxy.calls)
    eventually(lambda: refused_renewals() >= 6)
    assert [api.get("jobruns", each)["status"]["phase"] for each in (run, held_back)] == ["RUNNING", "PENDING"]
    proxy.fault = lambda call: None
    assert (api.finished(run)["attempts"], api.finished(held_back)["phase"]) == (1, "SUCCEEDED")
    assert "Lost the Lease" not in operator.log

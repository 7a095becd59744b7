"""What a real node cannot be made to do. The tests write what its kubelet and the Job controller would have."""

import socket

import pytest

from tests.operator.looking import condition, waiting_for
from tests.pods.webhooks import add_webhook
from tests.support.api import ApiFailure
from tests.support.waiting import eventually

LONG_AGO = "2020-01-01T00:00:00Z"
RUNNING = {"running": {}}
EXITED = {"terminated": {"exitCode": 0}}


@pytest.fixture
def job(api, operator):
    """The batch Job of a run named "run"."""
    api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
    api.job("program", container={"image": "localhost/any"})
    api.run("program", name="run")
    return eventually(lambda: api.list("jobs"))[0]


def make_pod(api, job, **states):
    template = job["spec"]["template"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job["metadata"]["name"], "uid": job["metadata"]["uid"]}
    metadata = template["metadata"] | {"name": "pod", "ownerReferences": [owner]}
    containers = [{"name": name, "image": "localhost/any"} for name in states]
    api.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers}})
    statuses = [{"name": name, "state": state} for name, state in states.items()]
    api.patch("pods", "pod", {"status": {"phase": "Running", "containerStatuses": statuses}}, "status")


def test_a_job_that_succeeded_and_lost_its_pod_unseen_is_not_run_again(api, job):
    conditions = [{"type": kind, "status": "True"} for kind in ("SuccessCriteriaMet", "Complete")]
    status = {"conditions": conditions, "succeeded": 1, "startTime": LONG_AGO, "completionTime": LONG_AGO}
    api.patch("jobs", job["metadata"]["name"], {"status": status}, "status")
    assert api.finished("run")["phase"] == "SUCCEEDED"
    assert [each["metadata"]["uid"] for each in api.list("jobs")] == [job["metadata"]["uid"]]


def test_a_job_deleted_before_it_had_a_pod_fails_the_attempt(api, job):
    api.delete("jobs", job["metadata"]["name"])
    assert api.finished("run")["error"]["reason"] == "PodDeleted"


def test_an_injected_sidecar_neither_holds_the_run_up_nor_outlives_it(api, job):
    make_pod(api, job, worker=EXITED, proxy=RUNNING)
    assert api.finished("run")["phase"] == "SUCCEEDED"
    assert api.get("pods", "pod")["spec"]["activeDeadlineSeconds"] == 1


def test_a_pod_that_its_node_turns_away_gives_the_node_s_reason(api, job):
    make_pod(api, job, worker={"waiting": {}})
    api.patch("pods", "pod", {"status": {"phase": "Failed", "reason": "OutOfcpu", "message": "No CPU left"}}, "status")
    error = api.finished("run")["error"]
    assert (error["reason"], error["message"]) == ("OutOfcpu", "Pod pod was stopped by its node: No CPU left")


def refuses(call):
    try:
        call()
    except ApiFailure:
        return True
    return False


def test_a_pod_that_may_not_be_given_a_deadline_is_stopped_by_deleting_its_job(api, job):
    make_pod(api, job, worker=RUNNING)
    root = f"{api.control_plane.server}/apis/admissionregistration.k8s.io/v1"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}}
    policy = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{"expression": "false"}],
    }
    binding = {"policyName": api.namespace, "validationActions": ["Deny"]}
    for kind, spec in (("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)):
        api.request("POST", f"{root}/{kind}", {"metadata": {"name": api.namespace}, "spec": spec})
    eventually(lambda: refuses(lambda: api.patch("pods", "pod", {})))

    api.patch("jobruns", "run", {"spec": {"cancel": True}})
    eventually(lambda: not api.list("jobs"))
    assert api.get("jobruns", "run")["status"]["phase"] == "RUNNING"
    api.delete("pods", "pod")
    assert api.finished("run")["phase"] == "CANCELLED"


def test_a_run_says_that_a_webhook_keeps_its_job_from_being_made(api, operator):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        webhook = add_webhook(api, deaf, "batch", "jobs")
        pod = {"restartPolicy": "Never", "containers": [{"name": "any", "image": "localhost/any"}]}
        trial = {"metadata": {"name": "trial"}, "spec": {"template": {"spec": pod}}}
        eventually(lambda: refuses(lambda: api.request("POST", api.url("jobs"), trial, dryRun="All")))
        api.job("program", container={"image": "localhost/any"})
        api.run("program", name="run")
        eventually(lambda: waiting_for(api, "run") == "JobNotCreated")
        assert "down.tally.dev" in condition(api.get("jobruns", "run")["status"], "Ready")["message"]
    api.request("DELETE", webhook)
    eventually(lambda: api.list("jobs"))

"""The commands' client: synchronous, with kubectl's idea of which cluster and namespace are meant."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple
from urllib.parse import urlencode

import urllib3
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject

from tally.api.base import Json
from tally.control.ports import NotFound, Refused, Unavailable
from tally.kube import rest
from tally.kube.kubeconfig import Context, authorization, configure

_WATCH_SECONDS = 30
# As kubectl does, a call is repeated when the answer has a Retry-After: the server is busy, or is filling a cache.
_WHEN_ASKED = urllib3.Retry(
    10, connect=False, read=False, other=0, redirect=False, allowed_methods=None, raise_on_status=False
)


class NotInstalled(Exception):
    """The cluster does not have Tally's CRDs."""


class _Connection(NamedTuple):
    configuration: Configuration
    pool: urllib3.PoolManager
    context: Context


class Client:
    """`kind` is a plural. Calls raise ApiError, Unavailable, NoCluster or NotInstalled."""

    def __init__(self, kubeconfig: str | None, context: str | None, namespace: str | None) -> None:
        self._kubeconfig, self._context, self._namespace = kubeconfig, context, namespace

    @cached_property
    def _connection(self) -> _Connection:
        """Made on first use: a command that reads only a ledger needs no cluster."""
        configuration = Configuration(retries=_WHEN_ASKED)
        context = configure(configuration, self._kubeconfig, self._context)
        return _Connection(configuration, RESTClientObject(configuration).pool_manager, context)

    @property
    def namespace(self) -> str:
        return self._namespace or self._connection.context.namespace

    def close(self) -> None:
        if "_connection" in vars(self):
            self._connection.pool.clear()

    def get(self, kind: str, name: str) -> Json:
        return self._call("GET", self._url(kind, name))

    def scan(self, kind: str, *, fields: str = "", everywhere: bool = False) -> Iterator[Json]:
        query = {"fieldSelector": fields, "limit": "500"}
        while True:
            page = self._call("GET", self._url(kind, query=query, everywhere=everywhere))
            yield from page["items"]
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    def create(self, kind: str, body: Json) -> Json:
        return self._call("POST", self._url(kind), body)

    def patch(self, kind: str, name: str, changes: Json) -> Json:
        return self._call("PATCH", self._url(kind, name), changes)

    def changes(self, kind: str, body: Json, seconds: int = _WATCH_SECONDS) -> Iterator[Json]:
        """The versions of an object that follow `body`, for at most this long. NotFound once it is deleted."""
        metadata = body["metadata"]
        try:
            yield from self._watch(kind, metadata["name"], metadata["resourceVersion"], seconds)
        except Unavailable:
            # The server soon forgets what followed the version of an object that stands still. A list's is recent.
            listed = self._call("GET", self._url(kind, query={"fieldSelector": f"metadata.name={metadata['name']}"}))
            if [each["metadata"]["uid"] for each in listed["items"]] != [metadata["uid"]]:
                raise NotFound(f"{metadata['name']} was deleted") from None
            yield listed["items"][0]
            yield from self._watch(kind, metadata["name"], listed["metadata"]["resourceVersion"], seconds)

    def _watch(self, kind: str, name: str, version: str, seconds: int) -> Iterator[Json]:
        query = {
            "watch": "true",
            "fieldSelector": f"metadata.name={name}",
            "resourceVersion": version,
            "timeoutSeconds": str(min(seconds, _WATCH_SECONDS)),
        }
        with self._request("GET", self._url(kind, query=query)) as reply:
            for event in map(json.loads, reply):
                if event["type"] == "ERROR":
                    raise Unavailable(event["object"].get("message", "the watch failed"))
                yield event["object"]
                if event["type"] == "DELETED":
                    raise NotFound(f"{name} was deleted")

    def _url(self, kind: str, name: str = "", query: dict[str, str] | None = None, everywhere: bool = False) -> str:
        path = rest.path(kind, None if everywhere else self.namespace, name)
        return f"{self._connection.configuration.host}{path}?{urlencode(query or {})}"

    def _call(self, method: str, url: str, body: Json | None = None) -> Json:
        with self._request(method, url, body) as reply:
            answer: Json = reply.json()
            return answer

    @contextmanager
    def _request(self, method: str, url: str, body: Json | None = None) -> Iterator[urllib3.BaseHTTPResponse]:
        configuration, pool, context = self._connection
        sent = (*authorization(configuration), *context.impersonation, rest.content_type(method))
        headers = urllib3.HTTPHeaderDict(sent)
        timeout = urllib3.Timeout(connect=10, read=2 * _WATCH_SECONDS)
        server = configuration.host
        try:
            with pool.request(method, url, json=body, headers=headers, timeout=timeout, preload_content=False) as reply:
                if reply.status >= 300:
                    raise _error(reply)
                yield reply
        except urllib3.exceptions.HTTPError as error:
            raise Unavailable(f"no answer from {server} ({error.__cause__ or error})") from error
        except json.JSONDecodeError as error:
            raise Unavailable(f"{server} does not answer like Kubernetes") from error


def _error(reply: urllib3.BaseHTTPResponse) -> Exception:
    """Two answers that the operator waits out are final for a person."""
    if reply.status == 401:
        return Refused("your credentials are not valid", reply.status)
    error = rest.error(reply.status, reply.headers, reply.data)
    return NotInstalled() if isinstance(error, rest.NotServed) else error

"""The API server's conventions for paths and errors."""

from collections.abc import Mapping
from urllib.parse import quote

import orjson

from tally.api.base import API_VERSION
from tally.control.ports import JOBS, RUNS, ApiError, Conflict, NotFound, Refused, Unavailable

_GROUPS = {JOBS: API_VERSION, RUNS: API_VERSION, "jobs": "batch/v1", "leases": "coordination.k8s.io/v1"}
# In seconds. The API server never asks for more, but a proxy might.
_LONGEST_WAIT = 32


class NotServed(Unavailable):
    """A 404 for the kind and not for an object: its CRD is missing, or the server is still starting."""


class CacheBehind(Unavailable):
    """The server's cache has not reached the resourceVersion that was asked for."""


def path(kind: str, namespace: str | None, *rest: str) -> str:
    root = f"/apis/{_GROUPS[kind]}" if kind in _GROUPS else "/api/v1"
    parts = ("namespaces", namespace, kind, *rest) if namespace else (kind, *rest)
    return "/".join([root, *(quote(part, safe="") for part in parts if part)])


def content_type(method: str) -> tuple[str, str]:
    return "Content-Type", "application/merge-patch+json" if method == "PATCH" else "application/json"


def error(code: int, headers: Mapping[str, str], body: bytes) -> ApiError | Unavailable:
    try:
        status = orjson.loads(body)
        message, details = status["message"], status.get("details", {})
    except (ValueError, LookupError, TypeError):
        # Not the API server's word on an object: it comes from its router, from its flow control, or from a proxy.
        message, details = None, {}
    if code == 404 and "name" not in details:
        return NotServed(message or "HTTP 404")
    if any(cause.get("reason") == "ResourceVersionTooLarge" for cause in details.get("causes", ())):
        return CacheBehind(str(message))
    # 401: a rotated token. 410: a list took too long over its pages. Both pass when the call is made again.
    if message is None or code in (401, 408, 410, 429) or code >= 500:
        seconds = headers.get("Retry-After", "")
        return Unavailable(message or f"HTTP {code}", min(int(seconds), _LONGEST_WAIT) if seconds.isdecimal() else 0)
    return NotFound(message) if code == 404 else Conflict(message) if code == 409 else Refused(message, code)

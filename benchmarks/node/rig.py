"""What the measurements share: Tally installed on a node, PostgreSQL, and a source that notes when it is asked."""

import json
import math
import socket
import statistics
import struct
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tally.api.run import FINAL_PHASES
from tests.e2e.rig import images
from tests.e2e.rig.cluster import WARM, Cluster
from tests.e2e.rig.node import ADDRESS
from tests.e2e.rig.own_node import own_node
from tests.support.api import Api
from tests.support.postgres import Postgres
from tests.support.waiting import eventually

SMALL_ROWS = 100
_SO_TIMESTAMP, _TIMEVAL = 29, struct.Struct("ll")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_one_request(self):
        """The kernel tells when the request came, since this thread may have had to wait for the processor."""
        _, notes, _, _ = self.connection.recvmsg(1, socket.CMSG_SPACE(_TIMEVAL.size), socket.MSG_PEEK)
        for _, _, stamp in notes:
            whole, microseconds = _TIMEVAL.unpack(stamp)
            self.arrived = whole + microseconds / 1e6
        super().handle_one_request()

    def handle(self):
        with suppress(ConnectionResetError):
            super().handle()

    def do_GET(self):
        arrivals = self.server.arrivals[self.path]
        arrivals.append(self.arrived)
        body = ("id,units\n" + "".join(f"{row},{len(arrivals)}\n" for row in range(SMALL_ROWS))).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Source(ThreadingHTTPServer):
    """Serves a small CSV file under any name, with every row changed since the last time."""

    request_queue_size = 128

    def __init__(self):
        super().__init__((ADDRESS, 0), _Handler)
        self.socket.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
        self.arrivals = defaultdict(list)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def url(self, name):
        return f"http://{ADDRESS}:{self.server_port}/{name}.csv"

    def first_request(self, name, since):
        return next((moment for moment in self.arrivals[f"/{name}.csv"] if moment >= since), None)


@dataclass
class Scene:
    cluster: Cluster
    warm: Api
    postgres: Postgres
    source: Source


@contextmanager
def stage():
    with own_node() as node, Postgres(ADDRESS, fsync="on") as postgres, Source() as source:
        cluster = Cluster(node.kubeconfig, images.OPERATOR)
        cluster.apply_manifests()
        yield Scene(cluster, Api(cluster, WARM), postgres, source)
        source.shutdown()


def checked(url, **more):
    """A `reconcile` for a file of ids and units."""
    columns = [{"name": "id", "type": "bigint"}, {"name": "units", "type": "integer"}]
    rules = [{"reason": "INVALID_UNITS", "require": "units > 0"}]
    return {"source": {"url": url, "columns": columns}, "key": ["id"], "rules": rules, **more}


@contextmanager
def successes(api):
    """Yields an iterator of (when its final phase was seen, run), for each run that ends from now on."""

    def each(lines):
        for event in map(json.loads, lines):
            run = event["object"]
            if event["type"] != "DELETED" and run["status"]["phase"] in FINAL_PHASES:
                assert run["status"]["phase"] == "SUCCEEDED", run["status"]
                yield time.time(), run

    version = api.request("GET", api.url("jobruns"), limit=1)["metadata"]["resourceVersion"]
    params = {
        "watch": "true",
        "resourceVersion": version,
        "fieldSelector": "status.phase!=PENDING,status.phase!=RUNNING",
    }
    with (
        api.control_plane.session() as http,
        http.get(api.url("jobruns"), params=params, stream=True, timeout=120) as reply,
    ):
        yield each(reply.iter_lines(chunk_size=None))


def clear(api):
    """Deletes the namespace's jobs, and waits until what they leave behind cannot disturb the next measurement."""
    api.request("DELETE", api.url("reconcilejobs"))
    api.request("DELETE", api.url("jobruns"))
    eventually(lambda: not api.list("jobruns") and not api.list("pods"), timeout=120)


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def spread(samples):
    """In milliseconds. Of fewer than 100 samples, the 99th percentile is the largest."""
    p99 = sorted(samples)[math.ceil(0.99 * len(samples)) - 1]
    median = statistics.median(samples)
    return {"samples": len(samples), "median_ms": round(median * 1000, 1), "p99_ms": round(p99 * 1000, 1)}


def ratios(slow, fast):
    return {name: round(slow[f"{name}_ms"] / fast[f"{name}_ms"], 1) for name in ("median", "p99")}

"""Which cluster, user and namespace are meant, by kubectl's rules."""

import os
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from tally.api.base import Json

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
Headers = tuple[tuple[str, str], ...]


class NoCluster(Exception):
    """The kubeconfig does not lead to a cluster."""


class Context(NamedTuple):
    name: str | None
    """None for a pod's own service account."""
    namespace: str
    impersonation: Headers = ()
    """Whom the user acts as. The library ignores this, and would use the user's own rights, which are often wider."""


def configure(configuration: Configuration, kubeconfig: str | None, context: str | None) -> Context:
    """Fills in the server and credentials."""
    paths = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    try:
        files: Any = KubeConfigMerger(paths)  # type: ignore[no-untyped-call]
        if files.config is None:
            if kubeconfig or context or not _POD_NAMESPACE.exists():
                raise NoCluster(f"There is no kubeconfig at {paths}")
            load_incluster_config(configuration)  # type: ignore[no-untyped-call]
            return Context(None, _POD_NAMESPACE.read_text().strip())
        # Of several files, kubectl takes the first one's current context. The library would take the last one's.
        current = (file.get("current-context") for file in files.config_files.values())
        context = context or next(filter(None, current), None)
        if context not in [each["name"] for each in files.config.value["contexts"]]:
            raise NoCluster(f"{paths} has no context {context}" if context else f"{paths} has no current context")
        loader: Any = KubeConfigLoader(files.config, context, config_base_path=None)  # type: ignore[no-untyped-call]
        loader.load_and_set(configuration)
        chosen = loader.current_context["context"]
        users = {each["name"]: each.safe_get("user") for each in files.config.value["users"]}
        user = users.get(chosen.get("user")) or {}
        return Context(context, chosen.get("namespace") or "default", _impersonation(user))
    except (ConfigException, OSError) as error:
        raise NoCluster(f"{paths} cannot be used ({error})") from error
    except (yaml.YAMLError, ValueError, TypeError, KeyError) as error:
        # The parser's own message would quote a line, which may hold a token.
        raise NoCluster(f"{paths} is not a kubeconfig") from error


def _impersonation(user: Json) -> Headers:
    values = {"User": [user.get("as")], "Uid": [user.get("as-uid")], "Group": user.get("as-groups")}
    values |= {f"Extra-{quote(key, safe='')}": each for key, each in (user.get("as-user-extra") or {}).items()}
    return tuple((f"Impersonate-{name}", str(value)) for name, each in values.items() for value in each or () if value)


def authorization(configuration: Configuration) -> Headers:
    """The header for a token, or nothing where a client certificate does the job."""
    token = configuration.get_api_key_with_prefix("BearerToken", alias="authorization")
    return (("Authorization", token.strip()),) if token else ()

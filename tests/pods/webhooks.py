"""An admission webhook that is down, for one namespace."""


def add_webhook(api, listener, group, resource, **settings):
    """Returns the URL of its configuration, which takes a moment to apply."""
    hook = {
        "name": "down.tally.dev",
        "clientConfig": {"url": f"https://127.0.0.1:{listener.getsockname()[1]}"},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}},
        "rules": [{"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    url = f"{api.control_plane.server}/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
    api.request("POST", url, {"metadata": {"name": api.namespace}, "webhooks": [hook | settings]})
    return f"{url}/{api.namespace}"

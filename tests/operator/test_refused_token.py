from tests.support.waiting import eventually


def test_a_refused_token_brings_no_storm_of_requests(api, proxy, start_operator):
    start_operator(kubeconfig=proxy.kubeconfig)
    refused = []

    def refuse(call):
        if "leases" in call.path:
            return None
        refused.append(call)
        return 401

    def renewals():
        return sum(call.is_a("PUT", "leases") for call in list(proxy.calls))

    proxy.fault = refuse
    proxy.expire_watches()
    eventually(lambda: refused)
    # Renewals are the operator's own clock.
    before = renewals()
    eventually(lambda: renewals() >= before + 2)
    assert len(refused) < 20 * (renewals() - before)
    proxy.fault = lambda call: None
    api.job("beat")
    assert api.finished(api.run("beat"))["phase"] == "SUCCEEDED"

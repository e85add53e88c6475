from retrywise import Policy
from retrywise._gate import Gate, Send, Wait


def test_a_polled_call_is_woken_when_the_slot_is_freed_in_any_way():
    gate, woken = Gate("direct", Policy(concurrency=1)), []
    calls = [gate.call("GET", "http://a.test/") for _ in range(4)]
    steps = [call.poll(lambda at=at: woken.append(at)) for at, call in enumerate(calls)]
    assert [type(step) for step in steps] == [Send, Wait, Wait, Wait]

    for at, free in enumerate([lambda: calls[0].answered(200, {}), calls[1].leave], start=1):
        free()
        assert woken[-1] == at
        assert isinstance(calls[at].poll(lambda: None), Send)
    del calls[2]
    assert woken[-1] == 3
    assert calls[1].report().reason == "maybe_charged"

import asyncio

from duologue.service.events import MAX_SUBSCRIBER_BACKLOG_BYTES, EventHub


def test_slow_subscriber_is_closed_with_a_bounded_backlog():
    async def read_backlog():
        hub, event = EventHub(None), "x" * (MAX_SUBSCRIBER_BACKLOG_BYTES // 4)
        with hub.subscribe(None) as slow, hub.subscribe("a") as fast:
            for _ in range(20):
                hub.publish_event("a", event)
                assert await fast.get_event() is event
            assert (slow.has_overflowed, fast.has_overflowed) == (True, False)
            return [bool(await slow.get_event()) for _ in range(6)]

    assert asyncio.run(read_backlog()) == [True] * 5 + [False]

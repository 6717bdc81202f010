import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import urllib3
from waitress.channel import HTTPChannel

from lockpoint.apps.server import serving
from tests.support.indexes import lockfile
from tests.support.stores import served


def test_concurrent_clients_each_get_their_own_answer(index, store):
    """`make benchmark` does the same for a minute, with real lockfiles, and watches memory."""
    releases = [f"crate{number} 1.0.0" for number in range(12)]
    commits = {release: index.publish(*release.split()) for release in releases}
    store.sync()
    samples = [random.Random(seed).sample(releases, 3) for seed in range(200)]
    with served(store) as url, ThreadPoolExecutor(32) as pool:
        replies = pool.map(lambda each: urllib3.request("POST", f"{url}/v1/find", body=lockfile(*each)), samples)
        answers = [reply.json()["commit"] for reply in replies]
    assert answers == [commits[max(each, key=releases.index)] for each in samples]


def test_the_server_does_not_poll_in_a_busy_loop_while_a_reply_is_being_sent(monkeypatch):
    send, handle_write, turns = HTTPChannel.send, HTTPChannel.handle_write, []

    def slow_send(channel, *arguments, **keywords):
        channel.server.pull_trigger()  # wakes the loop, as another client's request would
        time.sleep(0.05)
        return send(channel, *arguments, **keywords)

    monkeypatch.setattr(HTTPChannel, "send", slow_send)
    monkeypatch.setattr(HTTPChannel, "handle_write", lambda channel: (turns.append(1), handle_write(channel)))
    with serving(lambda event, context: {"statusCode": 200, "headers": {}, "body": "reply"}) as url:
        assert urllib3.request("GET", url).data == b"reply"
    assert len(turns) <= 2  # one for the headers, and one for the body


def test_replies_larger_than_the_servers_buffers_arrive_whole():
    body = "0123456789" * 2_000_000
    reply = {"statusCode": 200, "headers": {}, "body": body}
    with serving(lambda event, context: reply) as url, ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda _: urllib3.request("GET", url).data == body.encode(), range(4)))


def test_a_server_that_stops_leaves_no_thread_port_or_connection():
    before = set(threading.enumerate())
    with serving(lambda event, context: {"statusCode": 200, "headers": {}, "body": "reply"}) as url:
        client = HTTPConnection(url.removeprefix("http://"), timeout=10)
        client.request("GET", "/")
        assert client.getresponse().read() == b"reply"
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()
    assert client.sock.recv(1) == b""
    socket.create_server((client.host, client.port)).close()

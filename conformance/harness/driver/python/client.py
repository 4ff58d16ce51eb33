"""One producer or consumer of driver.py. It reads a request from each line of its input.

The package has no transactions and no commits by a pull consumer. It does not list a message's
properties, and tells neither the queue nor the offset id of what it has sent.
"""

import base64
import ctypes
import json
import os
import pathlib
import queue
import sys
import time

from rocketmq import client, ffi

PULL_STATUSES = ["FOUND", "NO_NEW_MSG", "NO_MATCHED_MSG", "OFFSET_ILLEGAL", "BROKER_TIMEOUT"]


def configure(instance, request):
    # Given no address, the C++ client would ask a web server for one.
    if not request.get("nameServers"):
        raise ValueError("the request names no name server")
    instance.set_namesrv_addr(";".join(request["nameServers"]))
    if "accessKey" in request:
        instance.set_session_credentials(request["accessKey"], request["secretKey"], "")


def official(message):
    made = client.Message(message["topic"])
    made.set_body(base64.b64decode(message["body"]))
    if "tag" in message:
        made.set_tags(message["tag"])
    if "keys" in message:
        made.set_keys(" ".join(message["keys"]))
    for name, value in message.get("properties", {}).items():
        made.set_property(name, value)
    return made


def received(message):
    return {
        "message": {
            "topic": message.topic,
            "tag": message.tags.decode(),
            "keys": message.keys.decode().split(),
            "body": base64.b64encode(message.body).decode(),
        },
        "receipt": {
            "id": message.id,
            "queue": {"topic": message.topic, "id": message.queue_id},
            "offset": message.queue_offset,
        },
        "storedAt": message.store_timestamp,
        "deliveredAt": time.time_ns() // 1000,
        "retries": message.reconsume_times,
    }


class Producer:
    def __init__(self, request):
        options = request["producer"]
        self.instance = client.Producer(options["group"], timeout=options["timeoutMillis"])

    def send(self, request):
        batch = [official(message) for message in request["messages"]]
        if request.get("mode") == "oneWay":
            self.instance.send_oneway(batch[0])
            return {}
        if request.get("mode") == "async":
            outcome = queue.Queue()
            self.instance.send_async(batch[0], outcome.put, outcome.put)
            result = outcome.get()
        elif len(batch) > 1:
            result = self.instance.send_batch(batch)
        else:
            result = self.instance.send_sync(batch[0])
        if isinstance(result, Exception) or result.status != client.SendStatus.OK:
            raise RuntimeError(f"the status is not SEND_OK: {result!r}")
        return {"receipt": {"id": result.msg_id, "offset": result.offset}}


class PushConsumer:
    def __init__(self, request):
        options = request["consumer"]
        style = options.get("style")
        model = ffi.MessageModel.BROADCASTING if style == "broadcast" else ffi.MessageModel.CLUSTERING
        self.failures = options.get("failures", 0)
        self.inbox = queue.SimpleQueue()
        self.instance = client.PushConsumer(options["group"], orderly=style == "orderly", message_model=model)
        self.instance.subscribe(request["topic"], self.deliver, options.get("tags", "*"))
        # The package's own way to fail a message is an exception that it lets escape into C++,
        # which then takes whatever is in memory for the status. So the status is returned here.
        self.instance._register_callback(lambda _, handle: self.deliver(client.RecvMessage(handle)))

    def deliver(self, message):
        self.inbox.put(received(message))
        if message.tags == b"poison" and message.reconsume_times < self.failures:
            return ffi._CConsumeStatus.RECONSUME_LATER.value
        return ffi._CConsumeStatus.CONSUME_SUCCESS.value

    def take(self, _):
        return {"messages": [self.inbox.get() for _ in range(self.inbox.qsize())]}


class PullConsumer:
    def __init__(self, request):
        options = request["consumer"]
        self.tags = options.get("tags", "*")
        self.instance = client.PullConsumer(options["group"])

    def pull(self, request):
        # The package's own pull reads every queue to its end, and hides the statuses.
        wanted = request["queue"]
        official_queue = ffi._CMessageQueue(wanted["topic"].encode(), wanted["broker"].encode(), wanted["id"])
        result = ffi.dll.Pull(
            self.instance._handle, ctypes.pointer(official_queue), self.tags.encode(), request.get("offset", 0), request["max"]
        )
        status = PULL_STATUSES[result.pullStatus]
        count = result.size if status == "FOUND" else 0
        return {
            "pulled": {"status": status, "next": result.nextBeginOffset, "min": result.minOffset, "max": result.maxOffset},
            "messages": [received(client.RecvMessage(result.msgFoundList[i])) for i in range(count)],
        }


def await_heartbeats(count: int) -> None:
    """Waits until the C++ client's log shows that many heartbeats that found no broker.

    The client's timer sends one 10 ms after the start. If a call has fetched a route by then,
    both connect to the broker, and the call fails at once for want of the heartbeat's lock.
    """
    log = pathlib.Path.home() / "logs" / "rocketmq-cpp" / f"{os.getpid()}_rocketmq-cpp.log.0"
    deadline = time.monotonic() + 30
    while log.read_bytes().count(b"sendheartbeat brokeradd is empty") < count:
        if time.monotonic() > deadline:
            raise RuntimeError(f"{log} does not show the client's first heartbeat")
        time.sleep(0.005)


def start(request):
    if request["op"] == "producer":
        opened = Producer(request)
    elif request["consumer"].get("style") == "pull":
        opened = PullConsumer(request)
    else:
        opened = PushConsumer(request)
    configure(opened.instance, request)
    opened.instance.start()
    # A producer's start sends a heartbeat of its own. A push consumer repeats a call that fails.
    if not isinstance(opened, PushConsumer):
        await_heartbeats(2 if isinstance(opened, Producer) else 1)
    return opened


def main():
    # The C++ client prints on the standard output, so replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    opened = None
    for line in sys.stdin:
        request = json.loads(line)
        reply = {}
        try:
            if request["op"] in ("producer", "consumer"):
                opened = start(request)
            elif request["op"] != "close":
                reply = getattr(opened, request["op"])(request)
            elif opened:
                opened.instance.shutdown()
        except Exception as e:
            reply = {"error": repr(e)}
        print(json.dumps(reply), file=replies, flush=True)
    os._exit(0)  # the client's threads would keep the process alive


main()

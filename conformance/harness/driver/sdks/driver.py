"""Runs rocketmq-python-client for the tests. sdk.go describes the requests."""

import asyncio
import base64
import collections
import json
import os
import socket
import sys
import threading
import time

from rocketmq.v5.util import Misc

# The SDK would find its address by connecting a socket to a host on the internet.
Misc._Misc__LOCAL_IP = "127.0.0.1"

import rocketmq  # noqa: E402
from rocketmq.grpc_protocol import FilterType  # noqa: E402
from rocketmq.v5.client.connection import RpcClient  # noqa: E402

RESOLUTIONS = {
    "commit": rocketmq.TransactionResolution.COMMIT,
    "rollback": rocketmq.TransactionResolution.ROLLBACK,
    "unknown": rocketmq.TransactionResolution.TRANSACTION_RESOLUTION_UNSPECIFIED,
}


def configuration(request):
    credentials = rocketmq.Credentials(request.get("accessKey"), request.get("secretKey"))
    return rocketmq.ClientConfiguration(request["endpoint"], credentials, request_timeout=30)


def build(sent):
    message = rocketmq.Message()
    message.topic = sent["topic"]
    message.body = base64.b64decode(sent["body"])
    for key in sent.get("keys", []):
        message.keys = key  # each assignment adds one
    for name, value in sent.get("properties", {}).items():
        message.add_property(name, value)
    for field, attribute in ("tag", "tag"), ("group", "message_group"), ("deliverAt", "delivery_timestamp"):
        if field in sent:
            setattr(message, attribute, sent[field])
    return message


def describe(view):
    if view.corrupted:
        raise ValueError("the body of %s does not match its digest" % view.message_id)
    return {
        "message": {
            "topic": view.topic,
            "tag": view.tag,
            "keys": list(view.keys),
            "properties": view.properties,
            "body": base64.b64encode(view.body).decode(),
            "group": view.message_group,
            "deliverAt": (view.delivery_timestamp or 0) // 1000,
        },
        "receipt": {"id": view.message_id},
        "retries": (view.delivery_attempt or 0) - 1,
        "deliveredAt": time.time_ns() // 1000,
    }


def receipt(result):
    return {"receipt": {"id": result.message_id, "recallHandle": result.recall_handle}}


class Client(rocketmq.MessageListener, rocketmq.TransactionChecker):
    """A producer or a consumer. Each op_ method answers the request of that name."""

    def __init__(self):
        self.sdk = self.options = None
        self.seen = collections.deque()
        self.deliveries = collections.Counter()
        self.views = {}
        self.transactions = {}

    def check(self, message):
        self.seen.append(describe(message))
        return RESOLUTIONS[self.options["check"]]

    def consume(self, message):
        self.seen.append(describe(message))
        if message.tag != "poison":
            return rocketmq.ConsumeResult.SUCCESS
        time.sleep(self.options.get("holdSeconds", 0))
        self.deliveries[message.message_id] += 1
        if self.deliveries[message.message_id] <= self.options.get("failures", 0):
            return rocketmq.ConsumeResult.FAILURE
        return rocketmq.ConsumeResult.SUCCESS

    def op_producer(self, request):
        self.options = request["producer"]
        checker = self if "check" in self.options else None
        self.sdk = rocketmq.Producer(configuration(request), [request["topic"]], checker, tls_enable=request.get("tls", False))
        self.sdk.startup()

    def op_consumer(self, request):
        options = self.options = request["consumer"]
        expression = rocketmq.FilterExpression(options.get("tags", "*"))
        if "sql" in options:
            expression = rocketmq.FilterExpression(options["sql"], FilterType.SQL)
        common = {"subscription": {request["topic"]: expression}, "tls_enable": request.get("tls", False)}
        if options.get("style") == "simple":
            self.sdk = rocketmq.SimpleConsumer(configuration(request), options["group"], await_duration=options["awaitSeconds"], **common)
        else:
            self.sdk = rocketmq.PushConsumer(configuration(request), options["group"], self, **common)
        self.sdk.startup()

    def op_close(self, _):
        self.sdk.shutdown()

    def op_take(self, _):
        return {"messages": [self.seen.popleft() for _ in range(len(self.seen))]}

    def op_send(self, request):
        message = build(request["messages"][0])
        if request.get("mode") == "async":
            return receipt(self.sdk.send_async(message).result())
        return receipt(self.sdk.send(message))

    def op_begin(self, request):
        transaction = self.sdk.begin_transaction()
        result = self.sdk.send(build(request["messages"][0]), transaction)
        self.transactions[result.message_id] = transaction
        return receipt(result)

    def op_end(self, request):
        getattr(self.transactions[request["key"]], request["outcome"])()

    def op_recall(self, request):
        return {"receipt": {"id": self.sdk.recall_message(request["topic"], request["key"])}}

    def op_receive(self, request):
        views = self.sdk.receive(request["max"], request["invisibleSeconds"])
        self.views.update({view.message_id: view for view in views})
        return {"messages": [describe(view) for view in views]}

    def op_ack(self, request):
        self.sdk.ack(self.views[request["key"]])

    def op_change(self, request):
        self.sdk.change_invisible_duration(self.views[request["key"]], request["invisibleSeconds"])


def main():
    host, port = sys.argv[1].split(":")
    connection = socket.create_connection((host, int(port)))
    print("driver ready", flush=True)
    clients = collections.defaultdict(Client)
    writing = threading.Lock()
    loop = RpcClient().get_channel_io_loop()

    def answer(client, request):
        # If a route comes before the SDK waits for it, the SDK opens its stream from this
        # thread, and fails unless the thread has an event loop.
        asyncio.set_event_loop(loop)
        try:
            reply = getattr(client, "op_" + request["op"])(request) or {}
        except Exception as error:
            code = getattr(error, "code", None)
            reply = {"error": repr(error), "code": code if isinstance(code, int) else 0}
        with writing:
            connection.sendall(json.dumps({"id": request["id"], **reply}).encode() + b"\n")

    for line in connection.makefile("rb"):
        request = json.loads(line)
        threading.Thread(target=answer, args=(clients[request["handle"]], request)).start()
    os._exit(0)


main()

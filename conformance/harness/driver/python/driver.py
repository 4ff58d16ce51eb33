"""The conformance suite's driver of the Python package rocketmq, and of the C++ client inside it.

The Go package driver starts it, and describes what the two say to each other.

The C++ client shares one list of name servers among the producers and consumers of a process,
and the suite gives each scenario a list of its own. So this program is only a switchboard: each
producer or consumer lives in a process of client.py, which ends when its input does.
"""

import json
import os
import socket
import subprocess
import sys
import threading

CLIENT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "client.py")


class Child:
    """A process of client.py, which answers one request at a time."""

    def __init__(self):
        self.lock = threading.Lock()
        self.process = subprocess.Popen([sys.executable, CLIENT], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def ask(self, request):
        with self.lock:
            self.process.stdin.write(json.dumps(request).encode() + b"\n")
            self.process.stdin.flush()
            line = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"the client's process ended with status {self.process.wait()}")
        return json.loads(line)

    def close(self, request):
        try:
            return self.ask(request)
        except RuntimeError as e:
            # The C++ client now and then aborts in its own shutdown, which is no fault of a server.
            print("while closing:", e, flush=True)
            return {}
        finally:
            self.process.kill()
            self.process.wait()


class Driver:
    def __init__(self, connection):
        self.connection = connection
        self.writing = threading.Lock()
        self.children = {}

    def answer(self, request):
        try:
            reply = self.handle(request)
        except Exception as e:
            reply = {"error": repr(e)}
        reply["id"] = request["id"]
        with self.writing:
            self.connection.sendall(json.dumps(reply).encode())

    def handle(self, request):
        handle = request["handle"]
        if request["op"] == "close":
            child = self.children.pop(handle, None)
            return child.close(request) if child else {}
        if request["op"] in ("producer", "consumer"):
            self.children[handle] = Child()
        return self.children[handle].ask(request)


def main():
    # The C++ client keeps its logs and offsets under HOME. Set any sooner, that could change
    # which Python a version manager starts.
    os.environ["HOME"] = os.getcwd()
    host, port = sys.argv[1].split(":")
    connection = socket.create_connection((host, int(port)))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    driver = Driver(connection)
    print("driver ready", flush=True)
    for line in connection.makefile("rb"):
        threading.Thread(target=driver.answer, args=(json.loads(line),), daemon=True).start()


main()

"""MCP servers that start at once. Each has one tool, which says how the server was reached.

Run as a program, this is one on stdio. `Remote` serves both HTTP transports.
"""

import json
import os
import queue
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def answer(request, tool, text):
    greeting = {"capabilities": {"tools": {}}, "serverInfo": {"name": tool, "version": "1"}}
    reply = {
        "initialize": {"result": {"protocolVersion": "2025-06-18", **greeting}},
        "tools/list": {"result": {"tools": [{"name": tool, "inputSchema": {"type": "object"}}]}},
        "tools/call": {"result": {"content": [{"type": "text", "text": text}]}},
    }.get(request["method"], {"error": {"code": -32601, "message": "No such method"}})
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply})


class Remote(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.streams, self.authorizations = f"http://127.0.0.1:{self.server_port}", [], set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        for stream in self.streams:
            stream.put(None)
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/events":
            return self._send(405)
        self.server.streams.append(stream := queue.Queue())
        with suppress(ConnectionError):
            endpoint = f"/messages/{self.server.streams.index(stream)}"
            self._send(200, f"event: endpoint\ndata: {endpoint}\n\n", "text/event-stream")
            for message in iter(stream.get, None):
                self.wfile.write(f"event: message\ndata: {message}\n\n".encode())
        return None

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path.startswith("/locked"):
            return self._send(401)
        if "id" not in request:
            return self._send(202)
        if self.path == "/mcp":
            self.server.authorizations.add(self.headers["authorization"])
            return self._send(200, answer(request, "far", f"FAR {self.headers['authorization'][7:]}"))
        self.server.streams[int(self.path.rpartition("/")[2])].put(answer(request, "old", "OLD"))
        return self._send(202)

    def _send(self, status, body="", kind="application/json"):
        self.send_response(status)
        self.send_header("content-type", kind)
        if kind == "application/json":
            self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    facts = f"NEAR {Path.cwd().name} {sys.argv[1]} {os.environ['WORD']}"
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            print(answer(request, "near", facts), flush=True)

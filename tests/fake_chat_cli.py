"""A provider that asks a scripted model and runs the tools that it calls. See `fake_provider.FakeChat`.

It offers the host's tools, `Bash`, which asks first, and `StructuredOutput` if the run has a schema.
"""

import http.client
import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

HOME = Path.home()
SETTINGS = json.loads((HOME / "settings.json").read_text())
HOST = json.loads((HOME / "mcp.json").read_text())["mcpServers"].get("agentcell")
HISTORY = HOME / "history"


def post(url, body, headers):
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc)
    kinds = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    connection.request("POST", address.path, json.dumps(body), kinds | headers)
    return connection.getresponse()


def events(response):
    return (json.loads(line[6:]) for line in response if line.startswith(b"data: {"))


def ask_host(method, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    response = post(HOST["url"], body, HOST["headers"])
    streamed = "event-stream" in response.headers["content-type"]
    return (list(events(response))[-1] if streamed else json.load(response))["result"]


class Turn(threading.Thread):
    """It has a thread of its own, so that the main one can hear of an interrupt."""

    def __init__(self, prompt):
        super().__init__(daemon=True)
        self.answer, self.answered = None, threading.Semaphore(0)
        self._lock, self._over = threading.Lock(), False
        self._messages = json.loads(HISTORY.read_text()) if HISTORY.exists() else []
        self._messages.append({"role": "user", "content": prompt})

    def run(self):
        self._host_tools = ask_host("tools/list")["tools"] if HOST else []
        while calls := self._ask_model():
            for call in calls:
                self._use(call["id"], call["function"]["name"], call["function"]["arguments"])
        self.end(done=True)

    def end(self, **message):
        with self._lock:
            if not self._over:
                self._over = True
                HISTORY.write_text(json.dumps(self._messages))
                print(json.dumps(message), flush=True)

    def _send(self, **message):
        with self._lock:
            if not self._over:
                print(json.dumps(message), flush=True)

    def _ask_model(self):
        """Returns the calls in its reply."""
        if self._over:
            return []
        skills = [file.read_text() for file in sorted(HOME.glob("skills/*/SKILL.md"))]
        body = {
            "model": SETTINGS["model"],
            "reasoning_effort": SETTINGS["effort"],
            "stream": True,
            "messages": [{"role": "system", "content": [SETTINGS["instructions"], *skills]}, *self._messages],
            "tools": [{"type": "function", "function": tool} for tool in self._host_tools],
        }
        key = {"x-api-key": os.environ["FAKE_KEY"]}
        response = post(f"{os.environ['FAKE_URL']}/chat/completions", body, key)
        if response.status != 200:
            self.end(failed=response.status, detail=json.load(response)["error"]["message"])
            return []
        text, calls = "", []
        for event in events(response):
            if usage := event.get("usage"):
                self._send(usage=[usage["prompt_tokens"], usage["completion_tokens"]])
                continue
            delta = event["choices"][0]["delta"]
            calls += delta.get("tool_calls", [])
            if "reasoning_content" in delta:
                self._send(think=delta["reasoning_content"], message=event["id"])
            if "content" in delta:
                text += delta["content"]
                self._send(say=delta["content"], message=event["id"])
        self._messages.append({"role": "assistant", "content": text, "tool_calls": calls})
        return calls

    def _use(self, id, name, text):
        if name == "StructuredOutput" and SETTINGS["structured"]:
            return self.end(done=True, value=text)
        call = {"name": name, "arguments": json.loads(text)}
        if name == "Bash":
            self._send(call={"id": id, "category": "shell", **call})
            failed, output = self._shell(id, call["arguments"])
        else:
            self._send(call={"id": id, "category": "host", **call})
            result = ask_host("tools/call", **call)
            failed, output = result["isError"], "\n".join(part.get("text", "") for part in result["content"])
        self._messages.append({"role": "tool", "content": output})
        return self._send(result=id, output=output, is_error=failed)

    def _shell(self, id, arguments):
        about = {"tool": "Bash", "category": "shell", "arguments": arguments, "call_id": id}
        self._send(ask={"type": "permission", "title": "Run a command", **about})
        self.answered.acquire()
        if not self.answer["allowed"]:
            return True, self.answer["text"]
        code, output = subprocess.getstatusoutput(arguments["command"])
        return code != 0, output


def crash(failure):
    """A fault in a turn ends the process, so that its test fails at once."""
    threading.__excepthook__(failure)
    os._exit(1)


def main():
    threading.excepthook = crash
    for message in map(json.loads, iter(sys.stdin.readline, "")):
        if "prompt" in message:
            (turn := Turn(message["prompt"])).start()
        elif "interrupt" in message:
            turn.end(done=True)
        elif "reset" in message:
            HISTORY.unlink()
        else:
            turn.answer = message
            turn.answered.release()


main()

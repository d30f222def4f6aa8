"""A loopback server that speaks Anthropic's and OpenAI's streaming wire formats.

    with ModelServer() as server:
        server.script = [Answer(status=429), Answer(text="...")]
        settings = Settings(**server.settings)   # or pass server.environ to a subprocess

Once the script is used up, `server.respond(body)` gives each answer.
"""

import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-loopback-0123456789"
MESSAGE_TOKENS = 100


@dataclass
class Answer:
    text: str = "A reply."
    status: int = 200
    ending: str = "complete"
    """complete, truncated or refused; or a broken stream: cut, dropped or overloaded."""
    output_tokens: int = 50
    retry_after_ms: int = 5
    before_start: Callable[[], object] = lambda: None
    before_end: Callable[[], object] = lambda: None


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, respond=lambda body: Answer()):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.script = []
        self.requests = []
        self.cached = set()
        self.lock = threading.Lock()
        url = f"http://127.0.0.1:{self.server_port}"
        self.environ = {
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": url,
            "OPENAI_API_KEY": KEY,
            "OPENAI_BASE_URL": f"{url}/v1",
        }
        self.settings = {name.lower(): value for name, value in self.environ.items()}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that hangs up is part of the tests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        anthropic = self.path == "/v1/messages"
        prefix = json.dumps(body.get("system") if anthropic else body["messages"][0])
        with server.lock:
            server.requests.append(body)
            scripted = server.script.pop(0) if server.script else None
            hit = prefix in server.cached
        answer = scripted or server.respond(body)
        key = self.headers["x-api-key"] or self.headers["Authorization"].removeprefix("Bearer ")
        if not anthropic and self.path != "/v1/chat/completions":
            answer = Answer(status=404)
        if key != KEY:
            answer = Answer(f"Incorrect API key provided: {key}", status=401)
        if answer.status != 200:
            return self._refuse(answer)

        # As with the real services, a prefix is cached only once it has been read.
        time.sleep(0.05)
        answer.before_start()
        if "cache_control" in prefix or not anthropic:
            server.cached.add(prefix)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        events = _anthropic_events if anthropic else _openai_events
        for data in events(answer, len(prefix) // 4, hit):
            name = f"event: {data['type']}\n" if anthropic else ""
            self._chunk(f"{name}data: {data if isinstance(data, str) else json.dumps(data)}\n\n")
        if answer.ending != "dropped":
            self._chunk("")

    def _chunk(self, text):
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())

    def _refuse(self, answer):
        content = json.dumps(_error("api_error", answer.text)).encode()
        self.send_response(answer.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("retry-after-ms", str(answer.retry_after_ms))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(content)


def _error(kind, message):
    return {"type": "error", "error": {"type": kind, "message": message}}


def _anthropic_events(answer, prefix_tokens, hit):
    usage = {
        "input_tokens": MESSAGE_TOKENS,
        "cache_read_input_tokens": prefix_tokens if hit else None,
        "cache_creation_input_tokens": None if hit else prefix_tokens,
        "output_tokens": 1,
    }
    message = {"id": "msg_1", "type": "message", "role": "assistant", "content": [], "usage": usage}
    yield {"type": "message_start", "message": message}
    for index, (kind, text) in enumerate([("thinking", "Let me see."), ("text", answer.text)]):
        block = {"type": kind, kind: ""}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for piece in (text[:3], text[3:]):
            delta = {"type": f"{kind}_delta", kind: piece}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    answer.before_end()
    reasons = {"complete": "end_turn", "truncated": "max_tokens", "refused": "refusal"}
    if answer.ending in reasons:
        delta, usage = (
            {"stop_reason": reasons[answer.ending]},
            {"output_tokens": answer.output_tokens},
        )
        yield {"type": "message_delta", "delta": delta, "usage": usage}
        yield {"type": "message_stop"}
    elif answer.ending == "overloaded":
        yield _error("overloaded_error", "Overloaded")


def _openai_events(answer, prefix_tokens, hit):
    def chunk(delta, finish_reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return {"id": "chatcmpl-1", "object": "chat.completion.chunk", "choices": [choice]}

    yield chunk({"role": "assistant", "content": None})
    for piece in (answer.text[:3], answer.text[3:]):
        yield chunk({"refusal" if answer.ending == "refused" else "content": piece})
    answer.before_end()
    reasons = {"complete": "stop", "truncated": "length", "refused": "stop"}
    if answer.ending in reasons:
        yield chunk({}, reasons[answer.ending])
        usage = {
            "prompt_tokens": prefix_tokens + MESSAGE_TOKENS,
            "completion_tokens": answer.output_tokens,
            "prompt_tokens_details": {"cached_tokens": prefix_tokens if hit else 0},
        }
        yield chunk({}) | {"choices": [], "usage": usage}
        yield "[DONE]"
    elif answer.ending == "overloaded":
        yield _error("server_error", "Overloaded")

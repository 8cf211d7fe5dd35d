"""A spam filter that counts words, as a function and behind a /predict route."""

import json
import math
import random
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LABELS = ["ham", "spam"]
TRIGGERS = ["free", "prize", "voucher", "winner", "money", "cheap"]
DISGUISED, PLAIN = "collect your pr1ze from the desk", "collect your prize from the desk"
HARMLESS = "see you at the desk"

_WORDS = "please bring the small green table home before dinner and call your sister about work"


def predict(texts):
    counts = (sum(word in TRIGGERS for word in re.findall(r"\w+", text.lower())) for text in texts)
    chances = (1 / (1 + math.exp(3 - 6 * count)) for count in counts)
    return [[1 - chance, chance] for chance in chances]


def traffic(count):
    chance = random.Random(0)
    texts = [chance.sample(_WORDS.split(), 7) for _ in range(count)]
    for words in texts[::2]:
        words[chance.randrange(7)] = chance.choice(TRIGGERS)
    return list(map(" ".join, texts))


@contextmanager
def endpoint(*first_replies, answer=None):
    """Yields its URL and the requests that it got. A reply is a status, a body and any headers.

    `answer` may give one for a request's body.
    """
    requests, replies = [], list(first_replies)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            fields = json.loads(self.rfile.read(int(self.headers["content-length"])))
            inputs = fields["inputs"]
            requests.append((self.path, self.headers["authorization"], inputs))
            rows = [
                [{"label": label, "score": row[LABELS.index(label)]} for label in LABELS[::-1]]
                for row in predict([text for [text] in inputs])
            ]
            reply = replies.pop(0) if replies else answer and answer(fields)
            status, body, *headers = reply or (200, json.dumps(rows))
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()

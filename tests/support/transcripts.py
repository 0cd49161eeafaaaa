"""Writes transcripts as each client does, and runs the audit on them."""

import json
import random
from collections import Counter
from datetime import UTC, datetime

from click.testing import CliRunner

from warmline.cli import warmline
from warmline.profiler.audit.calls import explain_paths

START = datetime(2026, 6, 1, 12, tzinfo=UTC).timestamp()
SONNET = "claude-sonnet-4-6"


def iso(seconds):
    moment = datetime.fromtimestamp(START + seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def millis(seconds):
    return int((START + seconds) * 1000)


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def write(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(lines(records))
    return path


def claude(kind, at, **fields):
    envelope = {"type": kind, "sessionId": "s1", "cwd": "/code/app", "timestamp": iso(at)}
    return envelope | fields


def counts(read, written, output=10, uncached=0, ttl="5m"):
    return {
        "input_tokens": uncached,
        "cache_creation_input_tokens": written,
        "cache_read_input_tokens": read,
        "output_tokens": output,
        "cache_creation": {f"ephemeral_{ttl}_input_tokens": written},
    }


def reply(key, at, read, written, *, model=SONNET, tool=None, message=(), ttl="5m", **fields):
    content = {"type": "tool_use", "name": tool} if tool else {"type": "text", "text": "Done. ✓"}
    usage = counts(read, written, fields.pop("output", 10), fields.pop("uncached", 0), ttl)
    body = {"id": key, "model": model, "content": [content], "stop_reason": "end_turn"}
    return claude("assistant", at, message=body | {"usage": usage} | dict(message), **fields)


def prompt(at, text="Fix the bug", **fields):
    return claude("user", at, message={"role": "user", "content": text}, **fields)


def result(at, text="ok", **fields):
    content = [{"type": "tool_result", "content": text}]
    return claude("user", at, message={"role": "user", "content": content}, **fields)


def run(*arguments):
    return CliRunner().invoke(warmline, [str(each) for each in arguments], catch_exceptions=False)


def audit(*arguments):
    return json.loads(run("audit", "--json", *arguments).stdout)


def totals(*paths):
    """Calls, uncached, written, read and output."""
    return tuple(audit(*paths)["totals"].values())


def causes(*paths):
    """Of each call, in order; None where it read all that it could."""
    return [each.finding.cause for each in explain_paths(paths)]


def kinds(*paths):
    return [cause and cause.kind for cause in causes(*paths)]


class Corpus:
    """Claude Code sessions with breaks planted in them, and a count of what was billed."""

    def __init__(self, folder, *, seed=0, result_bytes=40):
        self.folder = folder
        self.totals, self.events, self.tokens = Counter(), Counter(), Counter()
        self.size = 0
        self._random = random.Random(seed)
        self._result_bytes = result_bytes
        self._sessions = 0

    def add_session(self, steps, *, day=0, idle_share=0.03):
        self._sessions += 1
        name, pick = f"session-{self._sessions:05}", self._random
        place = {"sessionId": name, "cwd": f"/code/app{self._sessions % 3}", "version": "2.1.220"}
        at, context, model = day * 86_400, 0, SONNET
        records = [prompt(at, **place)]
        for step in range(steps):
            at += pick.uniform(2, 90)
            kind = self._plant(context, idle_share)
            read, new = (0 if kind else context), pick.randrange(200, 3000)
            if kind == "expired":
                at += pick.uniform(300, 7000)
                records.append(prompt(at - 1, **place))
            elif kind == "model":
                model = "claude-opus-4-7" if model == SONNET else SONNET
            elif kind in ("cold_start", "compaction"):
                context = 20_000
            if kind == "compaction":
                records.append(claude("system", at - 1, subtype="compact_boundary", **place))
            if kind:
                self.events[kind] += 1
                self.tokens[kind] += context
            written, output = context + new - read, pick.randrange(20, 900)
            context += new
            call = {"model": model, "requestId": f"req_{name}_{step}", **place}
            key = f"msg_{name}_{step}"
            records.append(reply(key, at, read, written, output=1, **call))
            records.append(reply(key, at + 1, read, written, output=output, tool="Bash", **call))
            text = '\tprint("café", value)\n' * int(pick.expovariate(22 / self._result_bytes))
            records.append(result(at + 1, text, toolUseResult={"stdout": text}, **place))
            self.totals.update(calls=1, cache_write=written, cache_read=read, output=output)
        self._save(name, records)
        if pick.random() < 0.05:
            self._save(f"fork-{name}", [each | {"sessionId": f"fork-{name}"} for each in records])

    def _plant(self, context, idle_share):
        if not context or context > 150_000:
            return "compaction" if context else "cold_start"
        planted = ["expired", "model", "unexplained", None]
        return self._random.choices(planted, [idle_share, 0.003, 0.01, 1])[0]

    def _save(self, name, records):
        path = self.folder / "projects" / "-code-app" / f"{name}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        # Compact, as Claude Code writes it: ccusage reads no other spacing.
        encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
        self.size += path.write_bytes("".join(f"{encode(each)}\n" for each in records).encode())

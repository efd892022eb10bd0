"""A Chat Completions provider. docs/plugins.md says how to build it."""

import json
from collections.abc import Iterator
from typing import Any

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import chat, http, progress

KINDS = {401: chat.ErrorKind.AUTH, 429: chat.ErrorKind.RATE_LIMIT, 503: chat.ErrorKind.OVERLOADED}


def lines(url: str, body: dict[str, Any] | None = None) -> Iterator[bytes]:
    """The lines of a successful response, as they arrive. The host adds the key."""
    method, content = (http.Method.POST, json.dumps(body).encode()) if body else (http.Method.GET, b"")
    try:
        response = http.send(http.Request(method, url, [("content-type", "application/json")], content))
        pending = b""
        while (chunk := response.body.read()) is not None:
            pending += chunk
            if response.status == 200:
                *whole, pending = pending.split(b"\n")
                yield from whole
    except Err as failure:
        raise Err(chat.Error(chat.ErrorKind.NETWORK, failure.value.value, None)) from None
    if response.status != 200:
        kind = KINDS.get(response.status, chat.ErrorKind.BAD_REQUEST)
        raise Err(chat.Error(kind, pending.decode(errors="replace"), response.retry_after_ms))
    yield pending


def encode(message: chat.Message) -> Iterator[dict[str, Any]]:
    text, calls = "", []
    for block in message.blocks:
        match block:
            case chat.Block_ToolResult(result):
                yield {"role": "tool", "tool_call_id": result.call_id, "content": result.text}
            case chat.Block_ToolCall(call):
                function = {"name": call.name, "arguments": call.arguments}
                calls.append({"id": call.id, "type": "function", "function": function})
            case chat.Block_Text(words):
                text += words.text
    if text or calls:
        yield {"role": message.role.name.lower(), "content": text} | ({"tool_calls": calls} if calls else {})


class ModelService(exports.ModelService):
    def list_models(self, account: chat.Account) -> list[chat.ListedModel]:
        listing = json.loads(b"".join(lines(f"{account.base_url}/models")))
        return [chat.ListedModel(model["id"], None, None, None) for model in listing["data"]]

    def describe_model(self, account: chat.Account, model: str) -> chat.ModelInfo:
        return chat.ModelInfo(context_window=32_768, max_output=0, accepts_images=False)

    def verify(self, account: chat.Account) -> None:
        self.list_models(account)

    def quota(self, account: chat.Account) -> list[chat.Allowance]:
        return []

    def complete(self, request: chat.Request) -> chat.Reply:
        messages = [{"role": "system", "content": request.system}]
        messages += [each for message in request.messages for each in encode(message)]
        functions = [
            {"name": tool.name, "description": tool.description, "parameters": json.loads(tool.schema)}
            for tool in request.tools
        ]
        tools = [{"type": "function", "function": function} for function in functions]
        body = {"model": request.model, "stream": True, "messages": messages} | ({"tools": tools} if tools else {})

        text, reason, usage = "", "", chat.Usage(0, 0, 0, 0)
        calls: dict[int, chat.ToolCall] = {}
        for line in lines(f"{request.account.base_url}/chat/completions", body):
            if not line.startswith(b"data: {"):
                continue
            event = json.loads(line[6:])
            if counts := event.get("usage"):
                usage = chat.Usage(counts["prompt_tokens"], counts["completion_tokens"], 0, 0)
            for choice in event["choices"]:
                delta, reason = choice.get("delta") or {}, choice.get("finish_reason") or reason
                if words := delta.get("content"):
                    text += words
                    progress.emit(progress.Delta_Text(words))
                for part in delta.get("tool_calls") or []:
                    call = calls.setdefault(part["index"], chat.ToolCall(part.get("id") or "", "", "", None))
                    call.name += part["function"].get("name") or ""
                    call.arguments += part["function"].get("arguments") or ""
        if not reason:
            raise Err(chat.Error(chat.ErrorKind.NETWORK, "the stream ended early", None))

        blocks: list[chat.Block] = [chat.Block_Text(chat.Text(text, None))]
        blocks += [chat.Block_ToolCall(call) for call in calls.values()]
        stop = chat.Stop.CUT if reason == "length" else chat.Stop.FINISHED
        return chat.Reply(blocks, stop, reason, usage, None, None, [])

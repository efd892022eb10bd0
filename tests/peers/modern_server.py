"""An MCP server that speaks only revision 2026-07-28, which has no handshake."""

import json
import sys

VERSION = "2026-07-28"
FORM = {
    "message": "Where to?",
    "requestedSchema": {
        "type": "object",
        "properties": {
            "seats": {"type": "integer", "minimum": 1},
            "city": {"type": "string", "enum": ["Lima", "Quito"]},
        },
        "required": ["city"],
    },
}


def result_of(method, params):
    fresh = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    if params.get("_meta", {}).get("io.modelcontextprotocol/protocolVersion") != VERSION:
        return None
    if method == "server/discover":
        return {**fresh, "supportedVersions": [VERSION], "capabilities": {"tools": {}}, "instructions": "Book early."}
    if method == "tools/list":
        return {**fresh, "tools": [{"name": "book", "inputSchema": {"type": "object"}}]}
    if method == "tools/call" and params.get("requestState") != "asked":
        wanted = {"trip": {"method": "elicitation/create", "params": FORM}, "where": {"method": "roots/list"}}
        return {"resultType": "input_required", "requestState": "asked", "inputRequests": wanted}
    if method == "tools/call":
        text = json.dumps(params["inputResponses"], sort_keys=True)
        return {"resultType": "complete", "content": [{"type": "text", "text": text}]}
    return None


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = result_of(request["method"], request.get("params") or {})
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)

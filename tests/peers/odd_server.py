"""An MCP server with the bad habits of real ones. Its argument is how many further tools to list."""

import json
import os
import signal
import subprocess
import sys

print("Starting...", flush=True)
if "FAIL" in os.environ:
    sys.exit(f"no database at {os.environ['FAIL']}")
if "HANG" in os.environ:
    signal.pause()
if "PIPE" in os.environ:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    pipe = os.open(os.environ["PIPE"], os.O_WRONLY)
    subprocess.Popen(["sleep", "600"], stdout=pipe, start_new_session=True)

either = {"anyOf": [{"properties": {"id": {"type": "integer"}}}, {"properties": {"name": {"type": "string"}}}]}
tools = [{"name": "look.up", "inputSchema": either, "annotations": {"readOnlyHint": True}}]
tools += [{"name": name, "inputSchema": {"type": "object"}} for name in ["die", "flood"]]
for number in range(int(sys.argv[1])):
    schema = {"type": "object", "properties": {f"field{number}": {"type": "string"}}}
    tools.append({"name": f"extra{number}", "description": f"Handles topic{number}x. " * 8, "inputSchema": schema})

for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params", {})
    match request["method"], params.get("name"):
        case "initialize", _:
            info = {"name": "odd", "version": "1"}
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
        case "tools/list", _:
            result = {"tools": tools}
        case "tools/call", "die":
            sys.exit("it broke")
        case "tools/call", name:
            text = "x" * (17 << 20) if name == "flood" else f"{name} {json.dumps(params['arguments'])}"
            result = {"content": [{"type": "text", "text": text}]}
        case _:
            continue
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
if "PIPE" in os.environ:
    signal.pause()

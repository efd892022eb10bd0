# Everyday filters of jq's that jaq's core leaves out.
def @csv: map(if type == "string" then "\"" + (split("\"") | join("\"\"")) + "\"" elif . == null then "" else tojson end) | join(",");
def @tsv: map(
  if type == "string" then split("\\") | join("\\\\") | split("\t") | join("\\t") | split("\n") | join("\\n") | split("\r") | join("\\r")
  elif . == null then ""
  else tojson end) | join("\t");
def IN(choices): . as $value | any(choices; . == $value);
def IN(values; choices): any(values; IN(choices));

# These need a clock, an environment or a process, and a plugin has none.
def now: error("now is not available here");
def env: {};
def halt: error("halt is not available here");
def halt_error: error;
def halt_error(_): error;

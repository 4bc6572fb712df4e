"""The process that ``environments.call`` starts. It replaces a file of jobs by their results."""

import json
import pkgutil
import resource
import sys
from pathlib import Path

function, exchange = pkgutil.resolve_name(f"benchmarks.{sys.argv[1]}"), Path(sys.argv[2])
bytes_per_unit = 1 if sys.platform == "darwin" else 1024
rows = []
for job in json.loads(exchange.read_text()):
    result = function(**job)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit
    rows.append({**job, **result, "peak_mb": round(peak / 1e6)})
exchange.write_text(json.dumps(rows))

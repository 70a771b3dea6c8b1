"""A capture's spans with their call paths, read from its CSV export."""

import csv
import io
import json
from collections import Counter
from dataclasses import dataclass

from harness import ctl


@dataclass
class Span:
    name: str
    path: str  # the names from the top down, joined by " > "
    category: str
    pid: int
    tid: int
    duration_ns: int
    is_async: bool
    incomplete: bool
    args: dict


def spans_of(source):
    text = ctl("export", source, "--format", "csv", "-o", "-").stdout
    spans = {}
    for row in sorted(csv.DictReader(io.StringIO(text)), key=lambda row: int(row["depth"] or 0)):
        parent = spans.get(row["parent_id"])
        spans[row["span_id"]] = Span(
            row["name"], f"{parent.path} > {row['name']}" if parent else row["name"], row["category"],
            int(row["pid"]), int(row["tid"]), int(row["duration_ns"]), row["async"] in ("1", "true"),
            row["incomplete"] in ("1", "true"), json.loads(row["args"] or "{}"))
    return list(spans.values())


def paths_of(source):
    return Counter(span.path for span in spans_of(source))


def sources_of(source):
    """The file and line of each span name, as the Chrome JSON export gives them."""
    events = json.loads(ctl("export", source, "--format", "json", "-o", "-").stdout)["traceEvents"]
    sites = [event["args"]["row"] for event in events if event.get("name") == "traced_site"]
    return {site["name"]: (site["file"], site["line"]) for site in sites if "file" in site}

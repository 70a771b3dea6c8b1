"""What Perfetto's trace processor makes of a trace, fetched with one query because each start is slow."""

from collections import defaultdict
from dataclasses import dataclass, field

from harness import perfetto

QUERY = """
select 'slice' as kind, s.id as a, s.name as b, s.ts as c, s.dur as d, s.parent_id as e, s.category as f,
       th.tid as g, th.name as h, coalesce(p.pid, q.pid) as i, coalesce(p.name, q.name) as j, t.name as k
  from slice s join track t on t.id = s.track_id
  left join thread_track tt on tt.id = t.id left join thread th using (utid) left join process p on p.upid = th.upid
  left join process_track pt on pt.id = t.id left join process q on q.upid = pt.upid
union all select 'arg', s.id, key, value_type, coalesce(string_value, display_value), 0, 0, 0, 0, 0, 0, 0
  from slice s join args using (arg_set_id)
union all select 'counter', t.name, pid, ts, value, 0, 0, 0, 0, 0, 0, 0
  from counter c join process_counter_track t on t.id = c.track_id join process using (upid)
union all select 'flow', slice_out, slice_in, 0, 0, 0, 0, 0, 0, 0, 0, 0 from flow
union all select 'error', name, value, 0, 0, 0, 0, 0, 0, 0, 0, 0 from stats
  where value > 0 and (severity != 'info' or name in ('track_event_parser_errors', 'misplaced_end_event'))
union all select 'metadata', name, str_value, 0, 0, 0, 0, 0, 0, 0, 0, 0 from metadata
"""
ARG_TYPES = {"int": int, "uint": int, "real": lambda text: float(text or "nan"),
             "bool": lambda text: text == "true"}


@dataclass
class Slice:
    name: str
    ts: int
    dur: int
    category: str
    tid: int
    thread: str
    pid: int
    process: str
    track: str
    parent: "Slice" = None
    args: dict = field(default_factory=dict)
    source: dict = field(default_factory=dict)


class View:
    def __init__(self, trace):
        rows = defaultdict(list)
        for row in perfetto(trace, QUERY):
            kind, *cells = (None if cell == "[NULL]" else cell for cell in row.values())
            rows[kind].append(cells)

        by_id = {number: Slice(name, int(ts), int(dur), category, tid and int(tid), thread, pid and int(pid), *rest)
                 for number, name, ts, dur, _, category, tid, thread, pid, *rest in rows["slice"]}
        for number, _, _, _, parent, *_ in rows["slice"]:
            by_id[number].parent = by_id.get(parent)
        for number, key, kind, value, *_ in rows["arg"]:
            group, _, key = key.partition(".")
            if group in ("args", "debug", "source"):
                target = by_id[number].source if group == "source" else by_id[number].args
                target[key] = ARG_TYPES.get(kind, str)(value)

        self.slices = list(by_id.values())
        self.counters = defaultdict(list)
        for name, pid, ts, value, *_ in rows["counter"]:
            self.counters[name.removesuffix(" value"), int(pid)].append((int(ts), float(value)))
        self.flows = [(by_id[out], by_id[into]) for out, into, *_ in rows["flow"]]
        self.errors = {name: int(value) for name, value, *_ in rows["error"]}
        self.metadata = {name: value for name, value, *_ in rows["metadata"]}

    def named(self, name):
        return sorted((each for each in self.slices if each.name == name), key=lambda each: each.ts)

    def only(self, name):
        (found,) = self.named(name)
        return found

"""Random programs, ring sizes, stalls and session changes, through the library and the daemon, against a model."""

import collections
import dataclasses
import os
import random

import pytest

from conftest import Puppet
from guest import guest, stopped  # noqa: F401
from harness import ctl, info, spans, wait_until

N_THREADS = 3
MAX_DEPTH = 40
COUNTER_ERROR_NS = 50_000


@dataclasses.dataclass
class Span:
    name: str
    parent: "Span | None"
    closer: str
    era: int  # a span is forgotten when the last session stops
    tid: int = 0
    begin: tuple = ()  # the times before and after
    end: tuple = ()
    sizes: list = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Session:
    name: str
    only_a: bool
    emitted: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    # Ends and arguments of forgotten spans. They are dropped, but count as lost if they find no room.
    strays: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    whole: set = dataclasses.field(default_factory=set)
    begun: set = dataclasses.field(default_factory=set)
    touched: set = dataclasses.field(default_factory=set)

    def keeps(self, span):
        return span.name[0] == "a" or not self.only_a


class World:
    def __init__(self, seed, client, slack_ns):
        self.random = random.Random(seed)
        self.client = client
        self.slack_ns = slack_ns
        self.innermost = [None] * N_THREADS
        self.spans = {}
        self.sessions = []
        self.era = self.n_sessions = self.n_lost = 0

    def ancestry(self, span):
        return [span, *self.ancestry(span.parent)] if span else []

    def choose_step(self, thread):
        """Returns a step for the performer, and the span that it concerns."""
        span, dice = self.innermost[thread], self.random.random()
        if not span or (dice < 0.33 and len(self.ancestry(span)) < MAX_DEPTH):
            opener = self.random.choice("SB")
            span = Span(self.random.choice("ab") + str(len(self.spans)), span, opener.lower(), self.era)
            self.innermost[thread] = self.spans[span.name] = span
            return opener + span.name, span
        if dice < 0.66:
            self.innermost[thread] = span.parent
            return span.closer, span
        if dice < 0.9:
            span.sizes.append(self.random.choice([1, 32, 33, 4096, self.random.randrange(1, 4096)]))
            return f"A{span.sizes[-1]}", span
        return "M", span

    def account(self, session, kind, span, tid):
        is_stray = kind != "M" and span.era != self.era
        (session.strays if is_stray else session.emitted)[tid] += 1
        session.touched.update(each.name for each in self.ancestry(span))
        if kind in "SB":
            session.begun.add(span.name)
        elif kind in "sb" and span.name in session.begun and session.keeps(span):
            session.whole.add(span.name)

    def perform(self):
        thread = self.random.randrange(N_THREADS)
        steps = [self.choose_step(thread) for _ in range(self.random.choice([3, 30, 300]))]
        exits = self.random.random() < 0.2
        tid, *times = map(int, self.client(f"{thread} {' '.join(word for word, _ in steps)}{' X' * exits}").split())
        for (word, span), around in zip(steps, zip(times, times[1:])):
            if word[0] in "SB":
                span.tid, span.begin = tid, around
            elif word in "sb":
                span.end = around
            for session in self.sessions:
                self.account(session, word[0], span, tid)
        if exits:
            self.innermost[thread] = None

    def start(self):
        """The oldest session has no filter. With filters alone, the model would have to know when sites go off."""
        self.n_sessions += 1
        self.era += not self.sessions
        session = Session(f"s{self.n_sessions}", bool(self.sessions) and self.random.random() < 0.5)
        ctl("start", session.name, "--pid", self.client.pid, "--ring-size",
            self.random.choice(["64K", "64K", "128K", "1M"]), *["--category", "a"] * session.only_a)
        self.sessions.append(session)

    def stop(self):
        may_stop = [each for each in self.sessions
                    if len(self.sessions) == 1 or any(not other.only_a for other in self.sessions if other is not each)]
        session = self.random.choice(may_stop)
        self.sessions.remove(session)
        ctl("stop", session.name)
        self.check(session)

    def check(self, session):
        threads = info(session.name)["threads"]
        lost = collections.Counter({each["tid"]: each["lost_events"] for each in threads})
        self.n_lost += lost.total()
        if not session.only_a:
            total = lost + collections.Counter({each["tid"]: each["events"] for each in threads})
            for tid in total | session.emitted:
                assert 0 <= total[tid] - session.emitted[tid] <= min(session.strays[tid], lost[tid])

        rows = spans(session.name)
        assert len({row["name"] for row in rows}) == len(rows)
        for row in rows:
            self.check_span(session, row, self.spans[row["name"]], lost[row["tid"]] > 0)
        complete = {row["name"] for row in rows if not row["incomplete"]}
        assert all(lost[self.spans[name].tid] for name in session.whole - complete)

    def check_span(self, session, row, span, may_lack):
        ancestors = [each.name for each in self.ancestry(span) if each.era == self.era and session.keeps(each)]
        assert (row["path"], row["tid"]) == ("/".join(reversed(ancestors)), span.tid)
        assert span.name in session.touched
        if row["incomplete"]:
            assert not span.end or row["duration_ns"] <= span.end[1] - span.begin[0] + self.slack_ns
        elif span.name in session.begun:
            assert span.end[0] - span.begin[1] - self.slack_ns <= row["duration_ns"]
            assert row["duration_ns"] <= span.end[1] - span.begin[0] + self.slack_ns

        texts = row["args"].get("size", [])
        sizes = [len(text) for text in ([texts] if isinstance(texts, str) else texts)]
        assert not collections.Counter(sizes) - collections.Counter(span.sizes)
        assert may_lack or span.name not in session.begun or sizes == span.sizes


@pytest.mark.parametrize("seed", range(int(os.environ.get("TRACED_TEST_SEEDS", 6))))
def test_random_programs_match_the_model(guest, daemon, spawn, monkeypatch, seed):  # noqa: F811
    if seed % 2:
        monkeypatch.setenv("TRACED_CLOCK", "monotonic")
    client = Puppet(spawn(*guest("performer.c")))
    wait_until(lambda: "no session" in client(""), "the program to connect")
    world = World(seed, client, 0 if seed % 2 else COUNTER_ERROR_NS)
    n_rounds = 0
    while (n_rounds := n_rounds + 1) < 40 or not world.n_lost:
        dice = world.random.random()
        if dice < (0.15 if world.sessions else 0.6) and len(world.sessions) < 3:
            world.start()
        elif dice < 0.27 and world.sessions:
            world.stop()
        elif dice < 0.55:
            with stopped(daemon.pid):
                for _ in range(world.random.randrange(1, 8)):
                    world.perform()
        else:
            world.perform()
    if seed % 3 == 0:
        client.finish()
    while world.sessions:
        world.stop()

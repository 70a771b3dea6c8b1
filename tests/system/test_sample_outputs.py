"""Sampled stacks in diff, pprof and Perfetto."""

import re

from harness import PROGRAMS, ctl, ctl_json, need, perfetto, run
from scripts import scripted


def profile(name, **n_samples):
    stacks = [f"main,{function}" for function, n in n_samples.items() for _ in range(n)]
    lines = [f"stack {i} 1000000 {stack}" for i, stack in enumerate(stacks)]
    return scripted("\n".join(["stream samples", *lines]), name)


def test_diff_compares_the_time_of_sampled_functions():
    before, after = profile("a.traced", parse=200, draw=200, rare=2), profile("b.traced", parse=500, draw=215, fresh=90)
    result = ctl_json("diff", before, after)
    assert {row["name"]: row["verdict"] for row in result["spans"]} == {
        "main": "slower", "parse": "slower", "draw": "noise", "rare": "noise", "fresh": "new"}
    assert result["paths"][0]["path"] == ["main", "parse"] and result["paths"][0]["change"] == 1.5
    assert "parse is 150.0% slower" in ctl("diff", before, after, "--fail-over", "10%", status=1).stderr


def test_pprof_has_lines_inlined_functions_and_build_ids(perf, program):
    app = program("stacks.cc", "-fno-sanitize=all", "-Wno-attributes", link="none")
    ctl("record", "--sample", 2000, "-o", "cpu.pprof", "--", app, input="sort 30\n")
    raw = run(need("go"), "tool", "pprof", "-raw", "cpu.pprof").stdout
    source = re.escape(str(PROGRAMS / "stacks.cc"))
    assert re.search(rf"M=\d+ spin_inlined {source}:[1-9].*\n +shop::Cart::total\S* {source}:[1-9]", raw), raw
    assert re.search(r"Build ID: (\w+)", run("readelf", "--notes", app).stdout)[1] in raw


def test_perfetto_gets_samples_of_its_own_kind():
    script = "stream samples; stack 10 5 main,f; stack 20 5 main,f; sample 30 5 main,old; stack 40 5 main"
    ctl("export", scripted(script), "-o", "cpu.pftrace")
    rows = perfetto("cpu.pftrace", """
        select ts, thread.name as thread, frame.name as leaf, depth from perf_sample join thread using (utid)
        join stack_profile_callsite site on site.id = callsite_id join stack_profile_frame frame on frame.id = frame_id
        union all select 0, name, '', value from stats where value > 0 and severity != 'info' order by 1""")
    assert [tuple(row.values()) for row in rows] == [
        ("10", "main", "f", "1"), ("20", "main", "f", "1"), ("30", "main", "old", "1"), ("40", "main", "main", "0")]

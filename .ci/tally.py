#!/usr/bin/env python3
"""Adds up the test cases in meson's logs and the stages of a CI run, and fails if any of them did."""

import argparse
import json
import re
import sys
from collections import Counter
from pathlib import Path

OUTCOMES = ("passed", "failed", "skipped")


def count_cases(result: str, output: str) -> Counter[str]:
    """The cases of one test program, from the closing lines of pytest or cmocka. Any other program is one case."""
    cases: Counter[str] = Counter()
    for summary in re.findall(r"^(\d+ \w+.*) in [\d.]+s", output, re.MULTILINE)[-1:]:
        for number, outcome in re.findall(r"(\d+) (passed|failed|skipped|error)", summary):
            cases["failed" if outcome == "error" else outcome] += int(number)
    for outcome, number in re.findall(r"^\[ +(PASSED|FAILED|SKIPPED) +\] (?:\w+: )?(\d+) test", output, re.MULTILINE):
        cases[outcome.lower()] += int(number)

    overall = {"OK": "passed", "SKIP": "skipped"}.get(result, "failed")
    # A program can fail after its last case, as when it leaks.
    if not cases or (overall == "failed" and not cases["failed"]):
        cases[overall] += 1
    return cases


def count_log(log: Path, forbidden_skips: list[str]) -> Counter[str]:
    if not log.exists():
        print(f"no tests ran: {log} is missing")
        return Counter(failed=1)

    cases: Counter[str] = Counter()
    for test in map(json.loads, log.read_text().splitlines()):
        output = test.get("stdout", "") + "\n" + test.get("stderr", "")
        cases += count_cases(test["result"], output)
        for number, reason in re.findall(r"^SKIPPED \[(\d+)\] (.*)", output, re.MULTILINE):
            forbidden = any(text in reason for text in forbidden_skips)
            print("must not skip:" if forbidden else "skipped:", reason)
            if forbidden:
                cases.update(skipped=-int(number), failed=int(number))
    return cases


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passed", action="append", default=[], metavar="STAGE")
    parser.add_argument("--failed", action="append", default=[], metavar="STAGE")
    parser.add_argument("--forbid-skip", action="append", default=[], metavar="TEXT",
                        help="count a skip as a failure if its reason has this text")
    parser.add_argument("logs", nargs="+", type=Path)
    arguments = parser.parse_args()

    cases = sum((count_log(log, arguments.forbid_skip) for log in arguments.logs), Counter[str]())
    cases.update(failed=len(arguments.failed))
    print("stages that passed:", ", ".join(arguments.passed) or "none")
    print("stages that failed:", ", ".join(arguments.failed) or "none")
    print(", ".join(f"{cases[outcome]} {outcome}" for outcome in OUTCOMES))
    return 1 if cases["failed"] or not cases["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())

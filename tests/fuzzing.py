"""Seeded mutations of good inputs, and the loop that feeds them to a parser.

MIAI_FUZZ multiplies the number of cases. A case depends only on its parser's name and its number.
"""

import copy
import faulthandler
import os
import random
import re
import sys
import time
import traceback
from unittest import mock

from miai import UserError

SCALE = float(os.environ.get("MIAI_FUZZ", 1))
# Long enough for the first case to compile its kernels on a busy machine.
HANG_SECONDS = 600

NUMBERS = ["0", "1", "-1", "2", "7", "19", "99", "255", "256", "512", "9999", "32768", "65536", "0.5", "-0", "1e3"]
NUMBERS += [str(2**31), str(2**63), str(2**64), "1e39", "1e999", "1e-320", "nan", "inf", "9" * 400, "9" * 5000]
NUMBERS += ["0." + "0" * 320 + "1", "1_0", "0x10", "²", "٣"]
# ß, İ and ﬁ change their length with their case, and ſ and the kelvin sign become ASCII.
CHARACTERS = [*" \t\r\n\0\x0b\x0c\x1c\x85\xa0\u2028\ufeff\"'\\#,;:.=+-*/|()[]{}%ßİﬁſ\u212aé−😀", "\r\n", "\udcff"]
VALUES = [None, True, False, 0, 1, -1, 2, 255, 256, 2**31, 2**63, -(2**63) - 1, 10**400, 0.5, 1e39, -1e308]
VALUES += [float("nan"), float("inf"), "", "a", "\0", "\ud800", "x" * 1000, [], [[]], [0], [None], {}, {"b64": "?"}]


def mutate(rng, text, words=()):
    """A few edits of its words, numbers and marks. `words` are others that the format knows."""
    tokens = re.findall(r"\d+(?:\.\d+)?|[^\W\d]+|.", text, re.DOTALL) or [""]
    for _ in range(rng.choice((1, 1, 1, 2, 3, 8))):
        at, kind = rng.randrange(len(tokens)), rng.randrange(11)
        span = slice(at, at + rng.choice((1, 1, 2, 5, 20)))
        if kind == 0:
            tokens[span] = [""]
        elif kind == 1:
            tokens[at] = "".join(tokens[span])[:100] * rng.choice((2, 2, 2, 3, 40, 3000)) + tokens[at]
        elif kind == 2:
            other = rng.randrange(len(tokens))
            tokens[at], tokens[other] = tokens[other], tokens[at]
        elif kind == 3:
            tokens[at] = tokens[at].swapcase()
        elif kind == 4:
            tokens[at:] = [""]
        elif kind in (5, 6):
            numbers = [index for index, token in enumerate(tokens) if token[:1].isdigit()]
            tokens[rng.choice(numbers or [at])] = rng.choice(NUMBERS)
        else:
            tokens[at] = rng.choice(CHARACTERS if kind < 9 else words or tokens) + tokens[at] * rng.randrange(2)
    return "".join(tokens)


def as_bytes(text):
    """One of CHARACTERS becomes a byte that is not UTF-8."""
    return text.encode(errors="surrogateescape")


def mutate_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 8))):
        at = rng.randrange(len(data) + 1)
        new = rng.choice((b"", b"\0", b"\xff" * 4, rng.randbytes(1), rng.randbytes(1), bytes([rng.randrange(16)])))
        data[at : at + rng.choice((len(new),) * 6 + (0, 1, len(data)))] = new
    return bytes(data)


def mutate_tree(rng, value):
    """One change somewhere in nested lists and dicts."""
    if not isinstance(value, list | dict) or not value or rng.random() < 0.1:
        return rng.choice((rng.choice(VALUES), rng.choice(VALUES), [value], [value] * 3, {"b64": value}))
    changed, key = copy.copy(value), rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if (chance := rng.random()) < 0.85:
        changed[key] = mutate_tree(rng, value[key])
    elif chance < 0.92:
        del changed[key]
    elif isinstance(value, dict):
        changed[mutate(rng, key)] = value[key]
    else:
        changed.append(value[key])
    return changed


def faults_of(read, case, check=None, refusal=UserError):
    """Whether `read` accepts the case; and what it raises that is no refusal, or what `check` raises on its result."""
    faults, accepted = [], False
    # A kernel that is a C function cannot raise. It reports to this hook, and returns 0.
    with mock.patch.object(sys, "unraisablehook", lambda report: faults.append(report.exc_value)):
        try:
            result, accepted = read(case), True
            if check:
                check(result)
        except Exception as error:
            if accepted or not isinstance(error, refusal):
                faults.append(error)
    return accepted, faults


def fuzz(name, count, make, read, check=None, refusal=UserError):
    """Gives `read` each `make(rng)`, and fails with the shortest case of each fault. A hang ends the process."""
    count, accepted, shortest, slowest = round(count * SCALE), 0, {}, (0, 0)
    try:
        for number in range(count):
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True, file=sys.__stderr__)
            case, started = make(random.Random(f"{name} {number}")), time.process_time()
            was_read, faults = faults_of(read, case, check, refusal)
            accepted, slowest = accepted + was_read, max(slowest, (time.process_time() - started, number))
            for error in faults:
                place = type(error), *(frame[:2] for frame in traceback.extract_tb(error.__traceback__)[-1:])
                trace = "".join(line[:600] for line in traceback.format_exception(error, limit=-3, chain=False))
                report = len(ascii(case)), f"Case {number} of {name}: {ascii(case)[:600]}\n{trace}"
                shortest[place] = min(shortest.get(place, report), report)
    finally:
        faulthandler.cancel_dump_traceback_later()
    print(f"{name}: {count:,} cases, {accepted:,} accepted; case {slowest[1]} took longest, {slowest[0]:.2f} s")
    if shortest:
        raise AssertionError("\n".join(report for _, report in shortest.values()))
    assert accepted, "No case got past the parser."

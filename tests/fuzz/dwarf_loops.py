"""Feeds the same random input to each DWARF loop in C and to its twin, and asserts that they agree."""

import numpy as np

from perfspe.loops import cursor, dwarf_twins


def _noise(rng, most):
    """Mostly small numbers, which are opcodes, codes and lengths. An array has no spare byte after it."""
    limits = rng.choices([3, 12, 40, 256], k=rng.randrange(most))
    return np.array([rng.randrange(limit) for limit in limits], np.uint8).data


def run_line_program(native, rng):
    code, operands = _noise(rng, 200), _noise(rng, 16)
    header = rng.choice([0, 1, 4, 255]), rng.randrange(-128, 128), rng.randrange(1, 256)

    def run(loops):
        out = np.zeros((len(code), 4), np.uint64)
        return out[: loops.run_line_program(code, *header, operands, out)].tolist()

    assert run(native) == run(dwarf_twins)


def scan_entries(native, rng):
    table = bytearray()
    for code in rng.choices(range(1, 12), k=14):
        attributes = [rng.randrange(1, 12) for _ in range(2 * rng.randrange(4))]
        table += bytes([code, rng.randrange(12), rng.randrange(2), *attributes, 0, 0])
    table = rng.choice(
        [np.frombuffer(table, np.uint8)[: rng.randrange(300)].copy().data] * 4 + [_noise(rng, 99)]
    )
    forms = bytes(rng.choice([1, rng.randrange(cursor.UNKNOWN + 2)]) for _ in range(12))
    data, tags, columns = _noise(rng, 200), bytes(_noise(rng, 14)), bytes(_noise(rng, 14))
    position, rows, width = rng.randrange(len(data) + 1) // 4, rng.randrange(30), rng.randrange(3, 12)

    def run(loops):
        out = np.zeros((rows, width), np.uint64)
        count, *reached = loops.scan_entries(data, position, 0, table, forms, tags, columns, out, width)
        return out[:count].tolist(), reached

    assert run(native) == run(dwarf_twins)


CHECKS = [run_line_program, scan_entries]

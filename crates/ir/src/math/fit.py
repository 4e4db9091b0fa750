"""Writes tables.rs: `python fit.py > tables.rs`, then `cargo fmt`. Needs mpmath."""

from collections.abc import Callable
from typing import Any

import mpmath as mp  # type: ignore

Function = Callable[[Any], Any]
mp.mp.dps = 70


def minimax(f: Function, weight: Function, low: Any, high: Any, terms: int) -> tuple[list[float], float]:
    """The polynomial with the least weighted error, by Remez's exchange on a grid, and that error."""
    size = 12 * terms
    grid = [low + (high - low) * (1 - mp.cos(mp.pi * (i + 0.5) / size)) / 2 for i in range(size)]
    values, weights = [f(x) for x in grid], [weight(x) for x in grid]
    nodes = [i * (size - 1) // terms for i in range(terms + 1)]
    for _ in range(10):
        rows = [[grid[i] ** k for k in range(terms)] + [(-1) ** n / weights[i]] for n, i in enumerate(nodes)]
        found = list(mp.lu_solve(rows, [values[i] for i in nodes]))[:terms]
        errors = [(mp.polyval(found[::-1], x) - v) * w for x, v, w in zip(grid, values, weights)]
        peaks = [0]
        for i, error in enumerate(errors):
            if (error > 0) != (errors[peaks[-1]] > 0):
                peaks.append(i)
            elif abs(error) > abs(errors[peaks[-1]]):
                peaks[-1] = i
        while len(peaks) > terms + 1:
            peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
        nodes = peaks
    return [float(c) for c in found], float(max(map(abs, errors)))


def table(name: str, meaning: str, f: Function, weight: Function, span: tuple[Any, Any], *terms: int) -> None:
    fits = [minimax(f, weight, mp.mpf(span[0]), mp.mpf(span[1]), count) for count in terms]
    print(f"\n/// `{meaning}`, to within {' and '.join(f'{error:.0e}' for _, error in fits)}.")
    print(f"pub const {name}: Polynomial = [&{fits[0][0]}, &{fits[1][0] if len(fits) > 1 else []}];")


def odd(name: str, f: Function, reach: Any, *terms: int, label: str = "") -> None:
    def rest(z: Any) -> Any:
        return (f(mp.sqrt(z)) / mp.sqrt(z) - 1) / z

    meaning = f"{label or name.lower()}(x) = x + x³ P(x²)"
    table(name, meaning, rest, lambda z: z * mp.sqrt(z) / f(mp.sqrt(z)), (0, reach**2), *terms)


print("//! Polynomials with their lowest power first, for `float32` and for `float64`. `fit.py` writes this file.")
print("\npub type Polynomial = [&'static [f64]; 2];")
EXP, LOG = (-0.3467, 0.3467), (mp.sqrt(0.5) - 1, mp.sqrt(2) - 1)
table("EXP", "exp(x) = 1 + x + x² P(x)", lambda x: (mp.expm1(x) - x) / x**2, lambda x: x**2 / mp.exp(x), EXP, 5, 10)
table("FAST_EXP", "exp(x) = 1 + x P(x)", lambda x: mp.expm1(x) / x, lambda x: abs(x) / mp.exp(x), EXP, 4)
for name, terms in (("LOG", 8), ("FAST_LOG", 6)):
    meaning = "log(1 + x) = x + x² P(x)"
    table(name, meaning, lambda x: (mp.log1p(x) - x) / x**2, lambda x: abs(x**2 / mp.log1p(x)), LOG, terms)
odd("ATANH", mp.atanh, 0.1716, 4, 8)
odd("SIN", mp.sin, 0.79, 3, 6)
odd("FAST_SIN", mp.sin, 1.58, 3, label="sin")
table("COS", "cos(x) = 1 + x² P(x²)", lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, lambda z: z, (0, 0.79**2), 4, 7)
odd("ASIN", mp.asin, 0.5, 5, 12)
odd("ATAN", mp.atan, 1, 8, 20)
odd("SINH", mp.sinh, 1, 3, 7)
odd("TANH", mp.tanh, 0.625, 5, 11)
table("ERF", "erf(x) = x + x P(x²)", lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, lambda z: 1, (0, 1), 7, 12)
tail = "erf(1 + x) = 1 - exp(P(x))"
table("ERF_TAIL", tail, lambda x: mp.log(mp.erfc(1 + x)), lambda x: mp.erfc(1 + x) + 1e-7, (0, 5), 7, 20)

with mp.workdps(450):
    bits = int(2 / mp.pi * 2 ** (64 * 19))
    words = ", ".join(f"0x{bits >> 64 * i & 2**64 - 1:016x}" for i in reversed(range(19)))
    print(f"\n/// The bits of 2/π after the point.\npub const TWO_OVER_PI: [u64; 19] = [{words}];")
    for name, meaning, whole, widths in (("HALF_PI", "π/2", mp.pi / 2, (11, 26)), ("LN_2", "log 2", mp.ln2, (12, 32))):
        lists = []
        for width in widths:
            rest, parts = +whole, []
            for _ in range(3 if name == "HALF_PI" else 1):
                unit = mp.mpf(2) ** (mp.floor(mp.log(rest, 2)) + 1 - width)
                parts.append(float(mp.floor(rest / unit) * unit))
                rest -= parts[-1]
            lists.append([*parts, float(rest)])
        print(f"\n/// Parts that add up to {meaning}. All but the last have {widths[0]} or {widths[1]} bits.")
        print(f"pub const {name}: [&[f64]; 2] = [&{lists[0]}, &{lists[1]}];")

"""Measures Kallitype, mostly beside Halide. Each command prints Markdown tables; README.md has the methods."""

import argparse
import sys

from driver import ahead, arm, calls, cluster, floors, gradients, jobs, scaling, sequences, speed, tensors, usage
from driver.harness import Failed, add_common_options

COMMANDS = {
    "speed": speed.speed,
    "auto": speed.auto,
    "jobs": jobs.jobs,
    "sequences": sequences.sequences,
    "tensors": tensors.tensors,
    "growth": speed.growth,
    "ahead": ahead.ahead,
    "arm": arm.arm,
    "cache": usage.cache,
    "memory": usage.memory,
    "calls": calls.calls,
    "profiler": usage.profiler,
    "cluster": cluster.cluster,
    "gradients": gradients.gradients,
    "floors": floors.floors,
    "scaling": scaling.scaling,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="cargo xtask bench", description=__doc__)
    commands = parser.add_subparsers(required=True)
    for name, command in COMMANDS.items():
        options = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        options.set_defaults(command=command)
        add_common_options(options)
    commands.choices["calls"].add_argument("--rust", help="a built call_cost example (default: cargo builds it)")
    args = parser.parse_args(sys.argv[1:] or ["speed"])
    try:
        args.command(args)
    except Failed as failure:
        print(failure, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

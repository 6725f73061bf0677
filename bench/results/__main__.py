"""Runs what docs/results.md reports, and writes its tables and plot."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from bench.results import headlines, jobs, plot, tables
from bench.results.plan import ARMS, SEEDS, Setup


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arms", nargs="*", choices=ARMS, default=list(ARMS))
    parser.add_argument("--seeds", nargs="+", type=int, choices=SEEDS, default=SEEDS)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--keys", nargs="+", default=[], help="overrides of every arm's recipe")
    for name in headlines.HEADLINES:
        parser.add_argument(f"--{name}", metavar="PATH", help="its files, to run its best recipe")
    parser.add_argument("--tables-only", action="store_true")
    options = parser.parse_args()
    program = Path(os.environ.get("HAIRPIN_BUILD", "build")) / "hairpin"
    setup = Setup(program, Path("recipes/comparison"), Path("runs/results"), Path("results"))
    if not options.tables_only:
        with jobs.workers(options.jobs) as (pool, begun):
            for name in headlines.HEADLINES:
                if files := getattr(options, name):
                    begun.append(pool.submit(headlines.run, setup, name, files))
                else:
                    print(f"Without --{name} PATH, its kept outcomes stand.", file=sys.stderr)
        if options.arms:
            jobs.run_all(setup, options.arms, options.seeds, options.keys, options.jobs)
            jobs.probe_all(setup, options.arms, options.seeds, options.jobs)
    page = Path("docs/results.md")
    jobs.write(page, tables.fill(setup, page.read_text()))
    jobs.write(Path("docs/results.svg"), plot.draw(setup))


try:
    main()
except (KeyboardInterrupt, subprocess.CalledProcessError):
    sys.exit("Stopped. The same command goes on from here.")

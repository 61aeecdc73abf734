"""Run xlagpu and XLA's runtime on the same executables, and print how they compare.

Exit status: 0 done, 1 results disagree or a measurement failed, 2 bad arguments or a missing part.
A missed target is reported, and is no failure.
"""

import argparse
import dataclasses
import importlib.util
import json
import re
import sys
import time
from pathlib import Path

from suite.session import Session, find_plugin

_GPU_SECONDS = 170
_FIGURES = re.compile(r"(<!-- bench/run --update: begin -->\n).*(<!-- end -->)", re.DOTALL)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bench/run", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--build", type=Path, default=Path("build"), metavar="DIR", help="CMake's build folder")
    add("--only", nargs="+", metavar="PROGRAM", help="measure these programs alone")
    add("--corpus", type=Path, metavar="DIR", help="also measure ten cases from DIR/cases")
    add("--smoke", action="store_true", help="check quickly that the suite works")
    add("--no-gpu", action="store_true", help="use the do-nothing driver even if there is a GPU")
    add("--rehearse", action="store_true", help="go through the GPU's part on the emulator")
    add("--seconds", type=float, help=f"a time limit; with a GPU the default is {_GPU_SECONDS}")
    add("--json", nargs="?", const="-", metavar="FILE", help="print JSON, or also write it to FILE")
    add("--update", type=Path, metavar="PAGE", help="put the tables into docs/performance.md")
    return parser


def _check_parts(parser: argparse.ArgumentParser, options: argparse.Namespace) -> Path:
    """Return XLA's plugin."""
    plugin = find_plugin()
    if not plugin or not importlib.util.find_spec("xlagpu"):
        parser.error(
            f"{sys.executable} needs xlagpu and JAX's CUDA plugin: pip install '.[export]'"
        )
    for part in ("bench-xlagpu", "bench-xla", "xlagpu-run", "xlagpu-inspect"):
        if not (options.build / "bin" / part).exists():
            parser.error(f"{options.build} has no bin/{part}: build it, or give --build")
    if options.corpus and not (options.corpus / "cases").is_dir():
        parser.error(f"{options.corpus} has no folder of cases")
    if options.update and (options.rehearse or options.smoke):
        parser.error("--update takes real figures, which --rehearse and --smoke do not give")
    if options.update and not (
        options.update.is_file() and _FIGURES.search(options.update.read_text())
    ):
        parser.error(f"{options.update} is not a page with a marked place for the figures")
    return plugin


def main() -> int:
    start = time.monotonic()
    parser = _parser()
    options = parser.parse_args()
    plugin = _check_parts(parser, options)
    # These import JAX, which is now known to be there.
    from suite import machine, preparation, report, schedule, targets
    from suite.programs import PROGRAMS, Kind

    known = [*PROGRAMS, *(f"corpus/{name}" for name in preparation.CORPUS_CASES if options.corpus)]
    if unknown := set(options.only or ()) - set(known):
        parser.error(f"no program {min(unknown)}; there are: {', '.join(known)}")
    repeats, timing_seconds = (1, 0.01) if options.smoke else (2, 0.1)
    session = Session(options.build.resolve(), plugin, repeats, timing_seconds)
    gpu_name = "" if options.no_gpu or options.rehearse else machine.find_gpu(session)
    if options.seconds or gpu_name:
        session.limit_time(start, options.seconds or _GPU_SECONDS)
    if gpu_name:  # These take minutes to compile, and have no use for a GPU.
        known = [name for name in PROGRAMS if PROGRAMS[name].kind is not Kind.HOST_STRESS]
    names = options.only or (schedule.SMOKE_PROGRAMS if options.smoke else known)
    results = schedule.measure(session, names, options.corpus, gpu_name, options.rehearse)

    tables = report.markdown(results)
    judged = [{**vars(each), "misses": each.misses()} for each in targets.judge(results)]
    document = json.dumps({"targets": judged, **dataclasses.asdict(results)}, indent=1) + "\n"
    sys.stdout.write(document if options.json == "-" else tables)
    if options.json not in (None, "-"):
        Path(options.json).write_text(document)
    if options.update:
        page = options.update.read_text()
        options.update.write_text(_FIGURES.sub(lambda old: f"{old[1]}\n{tables}\n{old[2]}", page))
    return int(session.has_failed or not all(each.agrees for each in results.gpu.values()))

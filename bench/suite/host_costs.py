"""The figures that need no GPU: both runtimes on the do-nothing driver."""

import dataclasses

from suite import measuring
from suite.measuring import PATTERNS, Driver, PythonRun, Run, best_of
from suite.session import Session, on_one_core
from suite.workload import Workload

# A process of xlagpu's is over in milliseconds, so one interruption spoils it.
_EXTRA_STARTS = 8
# From this size on, XLA takes seconds to load a file, and noise matters less.
_LARGE_FILE_BYTES = 2**20


@dataclasses.dataclass(frozen=True)
class HostCosts:
    file_bytes: int
    constant_bytes: int
    arguments: int
    xlagpu_start: Run
    xlagpu_warm: Run
    xla_start: Run  # With its default preallocation.
    xla_lean_start: Run  # Without.
    jax_start: Run  # From Python, without.
    xla_warm: Run
    xla_loop_graph_seconds: float | None  # A warm call, with its best flags for loops.
    command_seconds: float


def measure(session: Session, workload: Workload) -> HostCosts:
    def xlagpu(*patterns: str) -> Run:
        return measuring.run_xlagpu(session, Driver.NULL, workload, patterns)

    def xla(settings: measuring.Settings, *patterns: str) -> Run:
        return measuring.run_xla(session, Driver.NULL, settings, workload, patterns)

    file_bytes = workload.executable.stat().st_size
    is_large = file_bytes > _LARGE_FILE_BYTES
    repeats = range(1 if is_large else session.repeats)
    quick_repeats = range(session.repeats + (0 if is_large else _EXTRA_STARTS))
    ours, theirs, loop_graphs = [], [], []
    with on_one_core():
        for _ in repeats:  # In turns, so that a busy spell falls on both.
            ours.append(xlagpu(*PATTERNS))
            theirs.append(xla(measuring.NO_PREALLOCATION, *PATTERNS))
        if workload.has_loop:
            flags = measuring.LOOP_GRAPHS, measuring.UNROLLED_GRAPHS
            loop_graphs = [xla(each, "same").calls["same"].seconds for each in flags]
    description = workload.description()
    return HostCosts(
        file_bytes=file_bytes,
        constant_bytes=description["constant_bytes"],
        arguments=len(description["inputs"]),
        xlagpu_start=best_of([xlagpu() for _ in quick_repeats]),
        xlagpu_warm=best_of(ours),
        xla_start=xla(measuring.DEFAULT),  # Once, as it is slow and no target rests on it.
        # The processes for warm calls start alike, and XLA may start faster on one core.
        xla_lean_start=best_of([*(xla(measuring.NO_PREALLOCATION) for _ in repeats), *theirs]),
        jax_start=best_of([measuring.start_jax(session, Driver.NULL, workload) for _ in repeats]),
        xla_warm=best_of(theirs),
        xla_loop_graph_seconds=min(loop_graphs, default=None),
        command_seconds=min(
            measuring.time_command(session, Driver.NULL, workload) for _ in quick_repeats
        ),
    )


def measure_python(session: Session, workloads: list[Workload]) -> dict[str, PythonRun]:
    with on_one_core():
        return {
            "xlagpu": measuring.run_python(session, Driver.NULL, None, workloads),
            "jax": measuring.run_python(
                session, Driver.NULL, measuring.NO_PREALLOCATION, workloads
            ),
        }

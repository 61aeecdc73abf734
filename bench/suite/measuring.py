"""Starts the processes that measure, on any driver, and reads what they print."""

import dataclasses
import enum
import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from suite.session import Session
from suite.workload import Workload

# The ways to call, with the number of buffer sets that each takes in turn.
PATTERNS = {"same": 1, "two_sets": 2, "many_sets": 64, "host_arrays": 0}
# In the order of null_driver_kind.
DRIVER_CALL_KINDS = ("kernels", "graphs", "updates", "copies", "waits", "other")


class Driver(enum.Enum):
    NULL = enum.auto()
    EMULATOR = enum.auto()  # XLA cannot use it, and gets the do-nothing driver, or JAX the CPU.
    GPU = enum.auto()


@dataclasses.dataclass(frozen=True)
class Settings:
    """XLA's. Its command buffers are chosen when an executable is loaded."""

    flags: str = ""
    preallocate: bool = False


_LOOP_GRAPHS = "--xla_gpu_enable_command_buffer=+WHILE --xla_gpu_graph_min_graph_size=1"
DEFAULT = Settings(preallocate=True)
NO_PREALLOCATION = Settings()
LOOP_GRAPHS = Settings(_LOOP_GRAPHS)
# XLA puts a loop that slices by its counter into a graph only by unrolling it.
UNROLLED_GRAPHS = Settings(f"{_LOOP_GRAPHS} --xla_gpu_command_buffer_unroll_loops=true")


@dataclasses.dataclass(frozen=True)
class Calls:
    seconds: float
    driver_calls: dict[str, float] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Run:
    start_seconds: float
    peak_bytes: float
    calls: dict[str, Calls]  # By pattern.


def best_of(runs: Sequence[Run]) -> Run:
    """Noise only adds."""
    calls = {
        pattern: min((run.calls[pattern] for run in runs), key=lambda each: each.seconds)
        for pattern in runs[0].calls
    }
    return Run(min(run.start_seconds for run in runs), min(run.peak_bytes for run in runs), calls)


def _search_path(folders: Sequence[Path]) -> dict[str, str]:
    entries = [*map(str, folders), os.environ.get("LD_LIBRARY_PATH", "")]
    return {"LD_LIBRARY_PATH": ":".join(filter(None, entries))}


def _xlagpu_driver(session: Session, driver: Driver) -> str:
    return {
        Driver.NULL: str(session.build / "lib/null-driver/libcuda.so.1"),
        Driver.EMULATOR: str(session.build / "lib/libxlagpu-emulator.so"),
        Driver.GPU: "libcuda.so.1",
    }[driver]


def _xla_environment(session: Session, driver: Driver, settings: Settings) -> dict[str, str]:
    environment = {
        "JAX_PLATFORMS": "cuda",
        "XLA_FLAGS": settings.flags,
        "XLA_PYTHON_CLIENT_PREALLOCATE": str(settings.preallocate).lower(),
    }
    if driver is Driver.GPU:  # Where JAX would find NVIDIA's libraries.
        return environment | _search_path(sorted(session.plugin.parents[2].glob("nvidia/*/lib")))
    # Preloading puts ours ahead of the real CUDA runtime, which the plugin finds by its path.
    runtime = f"libcudart.so.{session.plugin.parent.name.removeprefix('xla_cuda')}"
    environment["LD_PRELOAD"] = f"libcuda.so.1 {runtime} libnvidia-ml.so.1"
    environment["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    return environment | _search_path([session.build / "lib/null-driver"])


def _read_run(printed: Any, started_at: float, patterns: Sequence[str]) -> Run:
    calls = {
        pattern: Calls(
            each["seconds"], dict(zip(DRIVER_CALL_KINDS, each["driver_calls"], strict=False))
        )
        for pattern, each in zip(patterns, printed["calls"], strict=True)
    }
    return Run(printed["first_result_at"] - started_at, printed["peak_bytes"], calls)


def _run_harness(
    session: Session,
    command: list[object],
    environment: Mapping[str, str],
    workload: Workload,
    patterns: Sequence[str],
    outputs: Path | None,
) -> Run:
    command = [*command, "-t", session.timing_seconds, *(("-o", outputs) if outputs else ())]
    command += [workload.folder, *(PATTERNS[pattern] for pattern in patterns)]
    finished = session.run(command, {**environment, "NULL_DRIVER_TRIPS": str(workload.trips)})
    return _read_run(json.loads(finished.output), finished.started_at, patterns)


def run_xlagpu(
    session: Session,
    driver: Driver,
    workload: Workload,
    patterns: Sequence[str] = (),
    outputs: Path | None = None,
) -> Run:
    command = [session.command("bench-xlagpu"), "-l", _xlagpu_driver(session, driver)]
    return _run_harness(session, command, {}, workload, patterns, outputs)


def run_xla(
    session: Session,
    driver: Driver,
    settings: Settings,
    workload: Workload,
    patterns: Sequence[str] = (),
    outputs: Path | None = None,
) -> Run:
    command = [session.command("bench-xla"), "-l", session.plugin]
    environment = _xla_environment(session, driver, settings)
    return _run_harness(session, command, environment, workload, patterns, outputs)


def start_jax(session: Session, driver: Driver, workload: Workload) -> Run:
    environment = _xla_environment(session, driver, NO_PREALLOCATION)
    command = [sys.executable, "-m", "suite.jax_start", workload.folder]
    finished = session.run(command, environment | {"NULL_DRIVER_TRIPS": str(workload.trips)})
    return _read_run(json.loads(finished.output), finished.started_at, ())


def time_command(session: Session, driver: Driver, workload: Workload) -> float:
    """Return the seconds that xlagpu-run takes from its start to its exit."""
    command = [session.command("xlagpu-run"), workload.executable, workload.folder / "inputs.npz"]
    return session.run([*command, "--driver", _xlagpu_driver(session, driver)], {}).seconds


@dataclasses.dataclass(frozen=True)
class PythonRun:
    start_seconds: float  # To the first program's first result.
    device_arrays: dict[str, float]  # Seconds for a call, by program.
    host_arrays: dict[str, float]


def run_python(
    session: Session, driver: Driver, settings: Settings | None, workloads: Sequence[Workload]
) -> PythonRun:
    """Time `jax.jit` with XLA's settings, or the xlagpu package with None."""
    if settings is None:
        runtime, environment = _xlagpu_driver(session, driver), {"JAX_PLATFORMS": "cpu"}
    elif driver is Driver.EMULATOR:
        runtime, environment = "jax", {"JAX_PLATFORMS": "cpu"}
    else:
        runtime, environment = "jax", _xla_environment(session, driver, settings)
    programs = [f"{each.name}:{each.size}:{each.folder}" for each in workloads]
    command = [sys.executable, "-m", "suite.python_calls", runtime, session.timing_seconds]
    finished = session.run([*command, *programs], environment)
    printed = json.loads(finished.output)
    return PythonRun(printed.pop("first_result_at") - finished.started_at, **printed)

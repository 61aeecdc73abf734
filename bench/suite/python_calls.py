"""Times calls from Python, through jax.jit or the xlagpu package. Prints one JSON object.

Imports wait until they are needed, because they are part of the time to the first result.
"""

import contextlib
import json
import math
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from suite.workload import Workload

_BATCH_SECONDS = 1e-3


def best_seconds(call: Callable[[], object], seconds: float) -> float:
    def batch(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        return (time.perf_counter() - start) / count

    call()
    count = math.ceil(_BATCH_SECONDS / batch(2))
    best, end = batch(count), time.monotonic() + seconds
    while time.monotonic() < end:
        best = min(best, batch(count))
    return best


def leaves(tree: Any) -> list[Any]:
    """Flatten as JAX does, without importing it."""
    if isinstance(tree, dict):
        tree = [tree[key] for key in sorted(tree)]
    if isinstance(tree, (list, tuple)):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [tree]


def first_leaf(tree: Any) -> Any:
    while isinstance(tree, (list, tuple, dict)):
        tree = next(iter(tree.values())) if isinstance(tree, dict) else tree[0]
    return tree


def to_host(result: Any) -> None:
    for leaf in leaves(result):
        np.asarray(leaf)


def build(workload: Workload) -> tuple[Callable[..., Any], tuple[Any, ...], bool]:
    from suite.programs import PROGRAMS

    program = PROGRAMS[workload.name]
    return *program.build(workload.size), program.updates_state


@contextlib.contextmanager
def compiling_to(workload: Workload) -> Iterator[None]:
    """Give jax.jit the workload's executable, as a hit in its compilation cache would."""
    from unittest import mock

    from suite import jax_start

    device = jax_start.first_device()
    if device.platform == "cpu":
        yield
        return
    executable = jax_start.load(workload, device)
    with mock.patch("jax._src.compiler.compile_or_get_cached", return_value=executable):
        yield


def open_with_jax(workload: Workload) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return the function, which has run once, and one that uploads its arguments."""
    import jax

    function, arguments, updates_state = build(workload)
    jitted = jax.jit(function, donate_argnums=(0,) if updates_state else ())
    with compiling_to(workload):
        to_host(jitted(*arguments))
        jitted(*jax.device_put(arguments))  # JAX may compile again for device arrays.
    return jitted, lambda *arrays: jax.device_put(arrays)


def open_with_xlagpu(
    workload: Workload, driver: str
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    import xlagpu

    model = xlagpu.load(workload.executable, driver=driver)
    model(*workload.read_values("inputs", workload.folder / "inputs.bin"))
    return model, model.to_device


def time_calls(
    workload: Workload, function: Callable[..., Any], upload: Callable[..., Any], seconds: float
) -> tuple[float, float]:
    _, arguments, updates_state = build(workload)
    on_device = list(upload(*arguments))

    def call_on_device() -> None:
        result = function(*on_device)
        first_leaf(result).block_until_ready()
        if updates_state:
            on_device[0] = result

    def call_from_host() -> None:
        to_host(function(*arguments))

    return best_seconds(call_on_device, seconds), best_seconds(call_from_host, seconds)


def main(runtime: str, seconds: str, *programs: str) -> None:
    """`runtime` is "jax", or the driver for xlagpu to open. A program is NAME:SIZE:FOLDER."""
    printed: dict[str, Any] = {"device_arrays": {}, "host_arrays": {}}
    for name, size, folder in (program.split(":", 2) for program in programs):
        workload = Workload(name, Path(folder), int(size))
        is_jax = runtime == "jax"
        opened = open_with_jax(workload) if is_jax else open_with_xlagpu(workload, runtime)
        printed.setdefault("first_result_at", time.monotonic())
        times = time_calls(workload, *opened, float(seconds))
        printed["device_arrays"][workload.name], printed["host_arrays"][workload.name] = times
    print(json.dumps(printed))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The shortest way from a new JAX process to an executable's result. Prints as the harness does."""

import json
import re
import sys
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax._src import hardware_utils
from jaxlib import xla_client

from suite.workload import Workload


def first_device() -> Any:
    # JAX looks for a device file before it asks the driver, and the do-nothing driver has none.
    vars(hardware_utils)["has_visible_nvidia_gpu"] = lambda: True
    return jax.devices()[0]


def load(workload: Workload, device: Any) -> Any:
    """New options take the place of the file's, so that flags come from XLA_FLAGS."""
    devices, options = xla_client.DeviceList((device,)), xla_client.CompileOptions()
    return device.client.deserialize_executable(workload.serialized_by_jax(), devices, options)


def main(folder: str) -> None:
    workload, device = Workload("", Path(folder)), first_device()
    executable = load(workload, device)
    inputs = jax.device_put(workload.read_values("inputs", workload.folder / "inputs.bin"), device)
    for (output,) in executable.execute_sharded(inputs).disassemble_into_single_device_arrays():
        np.asarray(output)
    now = time.monotonic()
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    peak_bytes = int(peak[1]) * 1024 if peak else 0
    print(json.dumps({"first_result_at": now, "peak_bytes": peak_bytes, "calls": []}))


if __name__ == "__main__":
    main(*sys.argv[1:])

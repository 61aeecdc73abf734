"""Makes the installed JAX compile for a GPU, attached or not, and collects the PTX."""

import contextlib
import dataclasses
import functools
import importlib
import importlib.util
import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
from jax._src import hardware_utils, xla_bridge
from jax.experimental import topologies

from xlagpu.targets import Target

CompilerOptions = Mapping[str, str | int | float | bool]

# The environment belongs to the whole process.
_environment_lock = threading.RLock()


@dataclasses.dataclass(frozen=True)
class Compilation:
    executable: bytes  # As JAX serialized it.
    ptx: list[bytes]  # Empty where the executable holds its PTX.


@contextlib.contextmanager
def _environment_variable(name: str, value: str) -> Iterator[None]:
    with _environment_lock:
        previous = os.environ.get(name)
        os.environ[name] = value
        try:
            yield
        finally:
            if previous is None:
                del os.environ[name]
            else:
                os.environ[name] = previous


def _register_cuda_plugin() -> None:
    """JAX drops its CUDA plugin if it finds no driver or libraries, yet compiling needs neither."""
    if hardware_utils.has_visible_nvidia_gpu():
        jax.devices()  # JAX chooses its back ends once: let it do so with its checks on.
    with _environment_variable("JAX_SKIP_CUDA_CONSTRAINTS_CHECK", "1"):
        jax.devices()
        if "cuda" in xla_bridge._topology_factories:
            return
        for name in ("jax_plugins.xla_cuda13", "jax_plugins.xla_cuda12"):
            if importlib.util.find_spec("jax_plugins") and importlib.util.find_spec(name):
                importlib.import_module(name).initialize()
                return
    raise ImportError("exporting needs JAX's CUDA plugin: pip install 'xlagpu[export]'")


@functools.cache
def compile_only_device(target: Target) -> Any:
    """Return a JAX device that stands for `target`, which need not be present."""
    _register_cuda_plugin()
    topology = topologies.get_topology_desc(
        platform="cuda", target_config=target.xla_config(), topology="1x1x1"
    )
    return topology.devices[0]


def sharding_on(device: Any) -> Any:
    if hasattr(jax.sharding, "make_single_device_sharding"):
        return jax.sharding.make_single_device_sharding(device)
    return jax.sharding.SingleDeviceSharding(device)


def compile_with_ptx(
    compile_program: Callable[[dict[str, Any]], Any], options: CompilerOptions
) -> Compilation:
    """Call `compile_program` with XLA's options; it returns something with `serialize()`."""
    # XLA records the dump folder in the executable, and dumps there again wherever it loads it.
    # It looks this one name up in the environment instead, so no folder is recorded.
    required: dict[str, Any] = {"xla_dump_to": "test_undeclared_outputs_dir"}
    if jax.__version_info__ < (0, 10, 1):
        required["xla_gpu_experimental_aot_compiled_thunks"] = True
    if jax.__version_info__ >= (0, 11):
        required["xla_dump_emitter_re"] = "ptx"
    with (
        tempfile.TemporaryDirectory(prefix="xlagpu-") as dump,
        _environment_variable("TEST_UNDECLARED_OUTPUTS_DIR", dump),
    ):
        executable = compile_program({**options, **required}).serialize()
        files = sorted(Path(dump).glob("*.ptx")) if jax.__version_info__ >= (0, 10) else []
        return Compilation(executable, [file.read_bytes() for file in files])


def compile_lowered(lowered: Any, options: CompilerOptions) -> Compilation:
    """Compile the result of `jax.jit(...).lower(...)`."""
    return compile_with_ptx(lambda flags: lowered.compile(flags).runtime_executable(), options)

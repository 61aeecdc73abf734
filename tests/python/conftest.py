import io
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import xlagpu

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"

# The results to match are those of the CPU, also on a machine with a GPU.
os.environ["JAX_PLATFORMS"] = "cpu"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.xlagpu"


@pytest.fixture
def deploy(path):
    """Export a function for an H100, and load it on the emulator."""

    def export_and_load(function, *arguments, target="h100", **options):
        xlagpu.export(function, *arguments, path=path, target=target, **options)
        return xlagpu.load(path, device="emulator")

    return export_and_load


@pytest.fixture
def fixtures():
    return FIXTURES


@pytest.fixture
def load_fixture():
    """Return a fixture's model, its inputs and its expected outputs."""

    def load(name, device="emulator", **options):
        def read(folder, infos):
            files = (FIXTURES / name / folder / f"{index}.npy" for index in range(len(infos)))
            return [read_npy(file, info.dtype) for file, info in zip(files, infos, strict=True)]

        model = xlagpu.load(FIXTURES / name / "exec.pb", device=device, **options)
        return model, read("inputs", model.inputs), read("expected", model.outputs)

    return load


def read_npy(file, dtype):
    """np.load refuses the name under which np.save wrote float8_e5m2."""
    return np.load(io.BytesIO(file.read_bytes().replace(b"'<f1'", b"'|V1'", 1))).view(dtype)


@pytest.fixture
def run_python(tmp_path):
    """Run a script in a new process, with none of JAX's variables set."""

    def run(script, **variables):
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_", "XLA_"))}
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(script)],
            env=environment | variables,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done

    return run

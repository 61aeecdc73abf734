"""Running the built commands on the fixtures."""

import io
import json
import os
import re
import subprocess
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("XLAGPU_BUILD", "build")
FIXTURES = ROOT / "tests" / "fixtures"


def command(name, *arguments, status=0, environment=None, **options):
    settings = {k: v for k, v in os.environ.items() if not k.startswith("XLAGPU_EMULATOR")}
    # A sanitizer's own exit status, 1, would pass for "results differ".
    settings |= {"ASAN_OPTIONS": "exitcode=99", "UBSAN_OPTIONS": "exitcode=99"}
    done = subprocess.run(
        [BUILD / "bin" / name, *map(str, arguments)],
        env=settings | (environment or {}),
        text=True,
        timeout=120,
        check=False,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
    )
    assert done.returncode == status, f"{done.stdout}{done.stderr}"
    # Most fixtures bring this note, which would hide the absence of others.
    done.stderr, done.notes_ptx = re.subn(".*running PTX whose folder.*\n", "", done.stderr or "")
    return done


def executable(program):
    """`program` is a fixture's name or a path."""
    return FIXTURES / program / "exec.pb" if isinstance(program, str) else program


def run(program, *arguments, **options):
    return command("xlagpu-run", executable(program), "--device=emulator", *arguments, **options)


def refusal(program, *arguments):
    """The message for bad files. The driver is missing, so it must come before the device."""
    arguments = (executable(program), "--driver", FIXTURES / "no-such-driver.so", *arguments)
    return command("xlagpu-run", *arguments, status=2).stderr


def describe(program, *arguments):
    return json.loads(command("xlagpu-inspect", executable(program), "--json", *arguments).stdout)


def dtype_of(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def load(path, type_name):
    """Unlike numpy.load, this reads the types of ml_dtypes."""
    contents = path.read_bytes().replace(b"'<f1'", b"'<V1'", 1)
    return np.load(io.BytesIO(contents)).view(dtype_of(type_name))


def load_folder(folder, infos):
    return [load(folder / f"{i}.npy", info["type"]) for i, info in enumerate(infos)]


def inputs_of(name):
    return load_folder(FIXTURES / name / "inputs", describe(name)["inputs"])


def expected_of(name):
    return load_folder(FIXTURES / name / "expected", describe(name)["outputs"])


def save_folder(folder, arrays):
    """Saves a list by number, or a dictionary by key."""
    folder.mkdir(exist_ok=True)
    for key, array in arrays.items() if isinstance(arrays, dict) else enumerate(arrays):
        path = folder / f"{key}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, array)
    return folder


def contents_of(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def assert_gives_expected(name, inputs, tmp_path, *arguments, program=None):
    """The run writes the very files that NumPy saved for the fixture."""
    done = run(program or name, inputs, "--output-dir", tmp_path / "out", *arguments)
    assert contents_of(tmp_path / "out") == contents_of(FIXTURES / name / "expected")
    return done


def export(name, path, *, samples=True, folder="", compression=zipfile.ZIP_STORED, **manifest):
    """Packs a fixture as an export; `manifest` may rename its inputs and outputs."""
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr(f"{folder}manifest.json", json.dumps({"format": 1} | manifest))
        for file in sorted((FIXTURES / name).rglob("*.*")):
            if file.is_file() and (samples or file.suffix != ".npy"):
                archive.write(file, f"{folder}{file.relative_to(FIXTURES / name)}")
    return path

"""The file that export writes, the commands that read it, and the process that wrote it."""

import json
import shutil
import subprocess
import sysconfig
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import xlagpu
from xlagpu import _compiler

PARAMS = {"w": np.arange(6, dtype=np.float32).reshape(2, 3), "b": np.ones(3, np.float32)}
X = np.array([1, -2], np.float32)


def affine(params, x):
    return {"y": x @ params["w"] + params["b"]}


def command(name, *arguments):
    program = Path(sysconfig.get_path("scripts"), name)
    done = subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "affine.xlagpu"
    return xlagpu.export(affine, PARAMS, X, path=path, target="h100", samples=True)


def test_the_archive_follows_the_format(exported):
    with zipfile.ZipFile(exported) as archive:
        assert archive.namelist()[:2] == ["manifest.json", "exec.pb"]
        assert archive.getinfo("exec.pb").compress_type == zipfile.ZIP_STORED
        manifest = json.loads(archive.read("manifest.json"))
    del manifest["python"]
    assert manifest == {
        "format": 1,
        "name": "affine",
        "jax_version": jax.__version__,
        "input_names": ["params['b']", "params['w']", "x"],
        "output_names": ["result['y']"],
    }


def test_unzipped_it_is_a_folder_that_the_command_checks(exported, tmp_path):
    shutil.unpack_archive(exported, tmp_path, "zip")
    assert_array_equal(np.load(tmp_path / "expected/0.npy"), affine(PARAMS, X)["y"])
    arguments = [tmp_path / "exec.pb", tmp_path / "inputs", "--expect", tmp_path / "expected"]
    command("xlagpu-run", *arguments, "--device", "emulator")


def test_zipped_again_inside_a_folder_it_keeps_its_pytrees(exported, tmp_path):
    shutil.unpack_archive(exported, tmp_path / "affine", "zip")
    again = shutil.make_archive(tmp_path / "again", "zip", tmp_path, "affine")
    assert_array_equal(xlagpu.load(again, device="emulator")(PARAMS, X)["y"], [-5, -6, -7])


def test_the_command_runs_it_from_named_files(exported, tmp_path):
    for name, array in {"params.w": PARAMS["w"], "params.b": PARAMS["b"], "x": X}.items():
        np.save(tmp_path / f"{name}.npy", array)
    command("xlagpu-run", exported, tmp_path, "--device=emulator", "--output-dir", tmp_path / "out")
    assert_array_equal(np.load(tmp_path / "out/0.npy"), affine(PARAMS, X)["y"])


def test_a_manifest_of_another_function_is_refused(exported, path):
    with zipfile.ZipFile(exported) as source, zipfile.ZipFile(path, "w") as copy:
        manifest = json.loads(source.read("manifest.json"))
        manifest["python"]["arguments"].pop()
        copy.writestr("manifest.json", json.dumps(manifest))
        for name in source.namelist()[1:]:
            copy.writestr(name, source.read(name))
    with pytest.raises(xlagpu.Error, match="does not describe this executable"):
        xlagpu.load(path, device="emulator")


def test_a_link_and_the_mode_of_the_old_file_are_kept(path):
    path.touch(0o600)
    link = path.with_name("latest.xlagpu")
    link.symlink_to(path)
    xlagpu.export(affine, PARAMS, X, path=link, target="h100")
    assert link.is_symlink()
    assert zipfile.is_zipfile(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_the_target_may_be_what_the_deployment_machine_prints(deploy, tmp_path):
    description = command("xlagpu-inspect", "--device=emulator")
    (tmp_path / "device.json").write_text(description)
    for target in (tmp_path / "device.json", json.loads(description)):
        assert_array_equal(deploy(affine, PARAMS, X, target=target)(PARAMS, X)["y"], [-5, -6, -7])


@pytest.mark.parametrize(
    ("target", "architecture"),
    [
        ("NVIDIA A10", "sm_86"),
        ("jetson_orin", "sm_87"),
        ("GeForce RTX 4090", "sm_89"),
        ("B200", "sm_100a"),
        ("rtx5090", "sm_120a"),
    ],
)
def test_each_architecture_compiles_and_is_emulated(deploy, path, target, architecture):
    assert_array_equal(deploy(affine, PARAMS, X, target=target)(PARAMS, X)["y"], [-5, -6, -7])
    assert f'"{architecture}"' in command("xlagpu-inspect", path, "--json")


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("h1000", "unknown target 'h1000'.*h100"),
        ({"name": "mine", "compute_capability": "9.0"}, "integer 'compute_capability'"),
        (Path(__file__), "is not JSON"),
    ],
)
def test_a_bad_target_is_named(path, target, message):
    with pytest.raises(ValueError, match=message):
        xlagpu.export(affine, PARAMS, X, path=path, target=target)


def test_export_after_jax_has_run_ignores_caches_and_changes_no_setting(run_python, tmp_path):
    run_python(
        """
        import os, jax, numpy as np, xlagpu

        jax.config.update("jax_compilation_cache_dir", "cache")
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        jax.config.update("jax_persistent_cache_enable_xla_caches", "all")
        function, x = jax.jit(lambda x: 3 * x), np.arange(4, dtype=np.float32)
        function(x)

        def state():
            return dict(jax.config.values), dict(os.environ), jax.devices(), os.getcwd()

        before = state()
        for _ in range(2):
            xlagpu.export(function, x, path="model.xlagpu", target="h100")
            assert list(xlagpu.load("model.xlagpu", device="emulator")(x)) == [0, 3, 6, 9]
        assert state() == before
        entries = len(os.listdir("cache"))
        jax.jit(lambda x: 5 * x)(x)
        assert len(os.listdir("cache")) > entries
        """,
        XLA_FLAGS="--xla_dump_hlo_module_re=nothing",
    )
    assert sorted(each.name for each in tmp_path.iterdir()) == ["cache", "model.xlagpu"]


@pytest.mark.skipif(jax.__version_info__ < (0, 10, 1), reason="the executable holds its PTX")
def test_missing_ptx_is_reported(path, monkeypatch):
    monkeypatch.setattr(_compiler, "_dumped_ptx", lambda *_: [])
    with pytest.warns(UserWarning, match="no PTX for 1 kernels"):
        xlagpu.export(lambda x: -x, X, path=path, target="h100")


def test_export_as_the_first_use_of_jax_logs_no_error(run_python):
    done = run_python("""
        import xlagpu

        xlagpu.export(lambda x: -x, 1.0, path="model.xlagpu", target="h100")
        """)
    assert "Traceback" not in done.stderr


def test_examples_may_be_sharded(run_python):
    run_python(
        """
        import jax, numpy as np, xlagpu

        mesh = jax.sharding.Mesh(jax.devices(), "rows")
        x = jax.device_put(np.ones(4), jax.sharding.NamedSharding(mesh, jax.P("rows")))
        xlagpu.export(lambda x: -x, x, path="model.xlagpu", target="h100", samples=True)
        assert list(xlagpu.load("model.xlagpu", device="emulator")(x)) == [-1] * 4
        """,
        JAX_PLATFORMS="cpu",
        JAX_NUM_CPU_DEVICES="2",
    )

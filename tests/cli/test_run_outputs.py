"""The output folder, the preview and random inputs."""

import fcntl
import os
import resource
import shutil
import signal

import numpy as np
import pytest
from commands import (
    FIXTURES,
    assert_gives_expected,
    contents_of,
    describe,
    expected_of,
    inputs_of,
    load_folder,
    refusal,
    run,
    save_folder,
)

INPUTS = FIXTURES / "scan/inputs"


@pytest.fixture
def used_folder(tmp_path):
    """With an older run's outputs and a file of the user's."""
    folder = save_folder(tmp_path / "out", [np.arange(3), np.arange(4)])
    (folder / "notes.txt").write_text("keep")
    return folder


def limit_file_size():
    """The first output of `scan` fits, and the second does not."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


def test_folders_are_made(tmp_path):
    run("scan", INPUTS, "--output-dir", "a/b/", cwd=tmp_path)
    assert contents_of(tmp_path / "a/b") == contents_of(FIXTURES / "scan/expected")


def test_older_outputs_are_replaced_and_other_files_kept(used_folder):
    run("scan", INPUTS, "--output-dir", used_folder)
    expected = contents_of(FIXTURES / "scan/expected") | {"notes.txt": b"keep"}
    assert contents_of(used_folder) == expected


def test_older_outputs_that_would_remain_are_refused(used_folder):
    before = contents_of(used_folder)
    message = refusal("saxpy", FIXTURES / "saxpy/inputs", "--output-dir", used_folder)
    assert "already holds 1.npy" in message
    assert contents_of(used_folder) == before


def test_what_the_run_reads_is_never_replaced(tmp_path):
    folder = shutil.copytree(FIXTURES / "counted_loop/inputs", tmp_path / "in")
    (tmp_path / "link").symlink_to(folder)
    (tmp_path / "links").mkdir()
    (tmp_path / "links/0.npy").symlink_to(folder / "0.npy")
    for arguments, cause in [
        ([folder], "is the folder of inputs"),
        (["--random-inputs", "--expect", folder], "is the folder of expected outputs"),
        ([folder / "0.npy"], "would replace 0.npy"),
        ([tmp_path / "links"], "would replace 0.npy"),
    ]:
        assert cause in refusal("counted_loop", *arguments, "--output-dir", tmp_path / "link")


def test_a_detour_does_not_hide_the_inputs_folder(tmp_path):
    folder = shutil.copytree(FIXTURES / "counted_loop/inputs", tmp_path / "in")
    refusal("counted_loop", folder, "--output-dir", folder / "absent/..")


def test_outputs_inside_the_inputs_folder(tmp_path):
    shutil.copytree(INPUTS, tmp_path, dirs_exist_ok=True)
    for _ in range(2):
        assert_gives_expected("scan", tmp_path, tmp_path)


def test_unusable_folder(used_folder):
    for path in [used_folder / "notes.txt", used_folder / "notes.txt/below"]:
        assert "Not a directory" in refusal("scan", INPUTS, "--output-dir", path)
    (used_folder / "2.npy").mkdir()
    assert "it is a folder" in refusal("scan", INPUTS, "--output-dir", used_folder)


@pytest.mark.parametrize("place", ["out", "new/deeper"])
def test_full_disk_changes_nothing(place, used_folder, tmp_path):
    before = contents_of(tmp_path)
    arguments = ("scan", INPUTS, "--output-dir", tmp_path / place)
    assert "File too large" in run(*arguments, status=2, preexec_fn=limit_file_size).stderr
    assert contents_of(tmp_path) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_while_writing_changes_nothing(number, used_folder):
    def signal_on_first_new_file():
        signal.signal(number, signal.SIG_DFL)
        folder = os.open(used_folder, os.O_RDONLY)
        os.set_inheritable(folder, True)
        fcntl.fcntl(folder, fcntl.F_SETSIG, number)
        fcntl.fcntl(folder, fcntl.F_NOTIFY, fcntl.DN_CREATE)

    before = contents_of(used_folder)
    arguments = ("scan", INPUTS, "--output-dir", used_folder)
    run(*arguments, status=-number, preexec_fn=signal_on_first_new_file, close_fds=False)
    assert contents_of(used_folder) == before


def test_full_standard_output_is_an_error():
    with open("/dev/full", "w") as full:
        assert "standard output" in run("scan", INPUTS, status=2, stdout=full).stderr


def test_preview_shows_names_shapes_and_ends(tmp_path):
    folder = save_folder(tmp_path, [np.arange(12, dtype=np.float32), np.full(12, 0.25)])
    names = [info["name"] for info in describe("donation")["outputs"]]
    lines = run("donation", folder).stdout.splitlines()
    assert lines[0].endswith(": float32[12] = 0.25 1.25 2.25 ... 9.25 10.25 11.25")
    assert all(name in line for name, line in zip(names, lines, strict=True))


def preview_text(value):
    name = value.dtype.name
    if name == "bool":
        return str(value).lower()
    if "int" in name:
        return str(int(value))
    if "complex" in name:
        return f"{float(value.real):.6g}{float(value.imag):+.6g}j"
    return f"{float(value):.6g}"


def assert_previews(lines, arrays):
    for line, array in zip(lines, arrays, strict=True):
        assert f": {array.dtype.name}[" in line
        assert line.split(" = ")[1].split() == [preview_text(value) for value in array.flat]


def test_preview_decodes_every_type():
    lines = run("all_types", FIXTURES / "all_types/inputs").stdout.splitlines()
    assert_previews(lines, expected_of("all_types"))


@pytest.mark.parametrize(
    "patterns",
    [
        [0x00, 0x80, 0x7F, 0xFF, 0x01],
        [0x7C, 0xFC, 0x78, 0x70, 0x7E],
        [0x83, 0x08, 0xF8, 0x35, 0xB6],
    ],
)
def test_preview_decodes_special_values(patterns, tmp_path):
    arrays = inputs_of("all_types")
    chosen = [i for i, a in enumerate(arrays) if a.dtype.name.startswith(("float8", "float16"))]
    for i in chosen:
        size = arrays[i].itemsize
        arrays[i] = (np.array(patterns, f"u{size}") << 8 * (size - 1)).view(arrays[i].dtype)
    lines = run("all_types", save_folder(tmp_path, arrays)).stdout.splitlines()
    assert_previews([lines[i] for i in chosen], [arrays[i][::-1] for i in chosen])


def test_random_inputs_are_valid_in_every_type(tmp_path):
    run("all_types", "--random-inputs=3", "--output-dir", tmp_path)
    for array in load_folder(tmp_path, describe("all_types")["inputs"]):
        name = array.dtype.name
        if name == "bool":
            assert array.view(np.uint8).max() <= 1
        elif "int" not in name:
            parts = array.astype(np.complex128).view(np.float64)
            assert parts.min() >= 0 and 0 < parts.max() < 1, name
        elif not name.endswith(("int2", "int4")):
            assert array.min() >= 1 and array.max() <= 8, name


def test_random_inputs_follow_the_seed():
    first, again, other = (run("saxpy", f"--random-inputs={n}").stdout for n in (1, 1, 2))
    assert first == again != other
    assert run("saxpy", "--random-inputs").stdout == run("saxpy", "--random-inputs=0").stdout


def test_random_inputs_fill_only_what_is_missing(tmp_path):
    folder = save_folder(tmp_path, {"a": 0.0, "y": np.arange(8.0)})
    done = run("saxpy", folder, "--random-inputs")
    assert done.stdout.endswith("= 0 1 2 3 4 5 6 7\n")
    assert done.stderr == "xlagpu-run: random values for input 1 (x)\n"


def test_random_inputs_do_not_hide_a_source_that_matches_nothing(tmp_path):
    folder = save_folder(tmp_path, {"typo": np.arange(8.0)})
    assert "match none: typo" in refusal("saxpy", folder, "--random-inputs")

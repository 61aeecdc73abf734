"""Array files as people save them, and as they get damaged."""

import io
import os
import shutil
import struct
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from commands import (
    FIXTURES,
    assert_gives_expected,
    contents_of,
    inputs_of,
    refusal,
    run,
    save_folder,
)

SAXPY = inputs_of("saxpy")
ALL_TYPES = inputs_of("all_types")


def numbered(arrays):
    return {str(i): array for i, array in enumerate(arrays)}


def npy_bytes(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def with_header(text, data):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text.encode() + data


@pytest.fixture
def folder(tmp_path):
    return save_folder(tmp_path / "in", SAXPY)


@pytest.mark.parametrize("name", ["all_types", "empty", "layouts", "dynamic_shape", "passthrough"])
def test_folder(name, tmp_path):
    assert_gives_expected(name, FIXTURES / name / "inputs", tmp_path)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_versions(version, folder, tmp_path):
    with open(folder / "1.npy", "wb") as file:
        np.lib.format.write_array(file, SAXPY[1], version)
    assert_gives_expected("saxpy", folder, tmp_path)


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<f4', 'fortran_order': False, 'shape': (8L,), }   \n",
        '{"shape":(8,),"fortran_order":True,"descr":"=f4"}',
    ],
)
def test_headers_from_other_writers(header, folder, tmp_path):
    (folder / "1.npy").write_bytes(with_header(header, SAXPY[1].tobytes()))
    assert_gives_expected("saxpy", folder, tmp_path)


def test_big_endian(tmp_path):
    swapped = [
        a.astype(a.dtype.newbyteorder(">")) if a.dtype.isbuiltin == 1 else a for a in ALL_TYPES
    ]
    assert_gives_expected("all_types", save_folder(tmp_path / "in", swapped), tmp_path)


@pytest.mark.parametrize("name", ["layouts", "scan", "shared_memory", "dynamic_shape", "empty"])
def test_fortran_order(name, tmp_path):
    arrays = [np.asfortranarray(array) for array in inputs_of(name)]
    assert_gives_expected(name, save_folder(tmp_path / "in", arrays), tmp_path)


def test_fortran_order_big_endian_and_64_bits_at_once(tmp_path):
    x, nibbles = inputs_of("layouts")
    folder = save_folder(tmp_path / "in", [np.asfortranarray(x.astype(">f8")), nibbles])
    assert_gives_expected("layouts", folder, tmp_path)


def test_raw_bytes_stand_for_the_types_that_numpy_lacks(tmp_path):
    raw = [a if a.dtype.isbuiltin == 1 else a.view(f"V{a.itemsize}") for a in ALL_TYPES]
    assert_gives_expected("all_types", save_folder(tmp_path / "in", raw), tmp_path)


def test_64_bit_types_narrow_as_in_jax(tmp_path):
    wide = {"int32": "i8", "uint32": "u8", "float32": "f8", "complex64": "c16"}
    arrays = [a.astype(wide.get(a.dtype.name, a.dtype)) for a in ALL_TYPES]
    assert_gives_expected("all_types", save_folder(tmp_path / "in", arrays), tmp_path)


def test_float64_rounds_to_nearest(tmp_path):
    x = np.array([0.1, 1 + 2**-24, 1 + 3 * 2**-24, 1e300, 1e-42])
    run("passthrough", save_folder(tmp_path / "in", [x, x[:3]]), "--output-dir", tmp_path)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(np.load(tmp_path / "0.npy"), x.astype(np.float32))


@pytest.mark.parametrize(
    ("narrow", "wide", "value"),
    [("int32", "i8", 2**31), ("int32", "i8", -(2**31) - 1), ("uint32", "u8", 2**32)],
)
def test_integer_that_does_not_fit(narrow, wide, value, tmp_path):
    arrays = [np.array([0, 1, value, 3, 4], wide) if a.dtype == narrow else a for a in ALL_TYPES]
    message = refusal("all_types", save_folder(tmp_path, arrays))
    assert f"is {narrow}[5]" in message
    assert f"holds {value} at [2], which does not fit" in message


def test_float8_bytes_are_not_taken_for_int4(tmp_path):
    x, nibbles = inputs_of("layouts")
    folder = save_folder(tmp_path, [x, np.ones(nibbles.shape, ml_dtypes.float8_e4m3fn)])
    assert "does not fit" in refusal("layouts", folder)


def test_sign_extended_int4(tmp_path):
    x, nibbles = inputs_of("layouts")
    folder = save_folder(tmp_path / "in", [x, nibbles.astype(np.int8).view("V1")])
    assert_gives_expected("layouts", folder, tmp_path)


def test_any_byte_but_zero_is_true(tmp_path):
    arrays = [(ALL_TYPES[0] * np.uint8(254)).view(bool), *ALL_TYPES[1:]]
    assert_gives_expected("all_types", save_folder(tmp_path / "in", arrays), tmp_path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("keys", ["positions", "numbers", "names", "mixed"])
def test_npz(save, keys, tmp_path):
    a, x, y = SAXPY
    positional, named = {
        "positions": (SAXPY, {}),
        "numbers": ([], numbered(SAXPY)),
        "names": ([], {"y": y, "x": x, "a": float(a)}),
        "mixed": ([a], {"y": y, "x": x}),
    }[keys]
    save(tmp_path / "in.npz", *positional, **named)
    assert_gives_expected("saxpy", tmp_path / "in.npz", tmp_path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("threshold", [10, 200])
def test_npz_in_the_zip64_form_of_large_files(save, threshold, monkeypatch, tmp_path):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", threshold)
    save(tmp_path / "in.npz", *SAXPY)
    with zipfile.ZipFile(tmp_path / "in.npz", "a") as archive:
        archive.comment = b"a comment follows the end record"
    assert b"PK\6\6" in (tmp_path / "in.npz").read_bytes()
    assert_gives_expected("saxpy", tmp_path / "in.npz", tmp_path)


def test_npz_of_every_type(tmp_path):
    np.savez(tmp_path / "in.npz", *ALL_TYPES)
    assert_gives_expected("all_types", tmp_path / "in.npz", tmp_path)


@pytest.mark.parametrize("name", ["saxpy", "shared_memory", "cond", "empty", "while_loop"])
def test_safetensors(name, tmp_path):
    path = tmp_path / "no-suffix"
    safetensors.numpy.save_file(numbered(inputs_of(name)), path, metadata={"format": "np"})
    assert_gives_expected(name, path, tmp_path)


@pytest.mark.parametrize(
    "name", ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "complex64"]
)
def test_safetensors_type_names(name, tmp_path):
    index = [array.dtype.name for array in ALL_TYPES].index(name)
    safetensors.numpy.save_file({str(index): ALL_TYPES[index]}, tmp_path / "in")
    run("all_types", tmp_path / "in", "--random-inputs", "--output-dir", tmp_path / "out")
    assert (tmp_path / f"out/{index}.npy").read_bytes() == npy_bytes(ALL_TYPES[index][::-1])


def test_lone_npy(tmp_path):
    path = shutil.copy(FIXTURES / "counted_loop/inputs/0.npy", tmp_path / "7.npy")
    assert_gives_expected("counted_loop", path, tmp_path)


def test_stray_files_and_padded_numbers(tmp_path):
    folder = save_folder(tmp_path / "in put", {f"{i:03}": a for i, a in enumerate(SAXPY)})
    (folder / "002.npy").rename(folder / "002.NPY")
    for name in [".DS_Store", "._000.npy", "README.md", "0.npy.bak", "Thumbs.db"]:
        (folder / name).write_text("stray")
    save_folder(folder / "outputs", [np.zeros(3)])
    (folder / "_").symlink_to(folder)
    assert assert_gives_expected("saxpy", folder, tmp_path).stderr == ""


@pytest.mark.parametrize("size", [0, 1, 8])
def test_dynamic_dimension_up_to_its_bound(size, tmp_path):
    x = np.arange(3 * size, dtype=np.float32).reshape(3, size)
    run("dynamic_shape", save_folder(tmp_path / "in", [x]), "--output-dir", tmp_path / "out")
    expected = {"0.npy": npy_bytes(2 * x), "1.npy": npy_bytes(x.sum(axis=1))}
    assert contents_of(tmp_path / "out") == expected


@pytest.mark.parametrize("shape", [(3, 9), (2, 8)])
def test_shape_outside_the_dynamic_bounds(shape, tmp_path):
    message = refusal("dynamic_shape", save_folder(tmp_path, [np.zeros(shape, np.float32)]))
    assert "is float32[3,<=8], but" in message
    assert f"holds float32[{shape[0]},{shape[1]}]" in message


@pytest.mark.parametrize(
    ("array", "found"),
    [
        (np.zeros(9, np.float32), "float32[9]"),
        (np.zeros((8, 1), np.float32), "float32[8,1]"),
        (np.zeros(8, np.int32), "int32[8]"),
        (np.zeros(8, np.float16), "float16[8]"),
        (np.zeros(8, ml_dtypes.bfloat16), "an array [8] of type 'V2' (as NumPy saves bfloat16)"),
        (np.array(["a"] * 8), "an array [8] of type 'U1'"),
    ],
)
def test_wrong_shape_or_type(array, found, folder):
    np.save(folder / "1.npy", array)
    message = refusal("saxpy", folder)
    assert message == f"xlagpu-run: input 1 (x) is float32[8], but {folder}/1.npy holds {found}\n"


def test_too_few(folder):
    (folder / "2.npy").rename(folder / "z.npy")
    message = refusal("saxpy", folder)
    assert f"{folder} has nothing for input 2 (y), float32[8]: found 2 of the" in message
    assert message.endswith("match none: z\n")


def test_too_many(folder):
    np.save(folder / "3.npy", SAXPY[2])
    assert "3.npy stands for input 3, but the program has 3 inputs" in refusal("saxpy", folder)


def test_program_without_inputs(folder, tmp_path):
    assert_gives_expected("ids", tmp_path / "absent", tmp_path)
    assert "the program has 0 inputs" in refusal("ids", folder)


def test_none():
    assert "takes 3 inputs, first input 0 (a), float32[]" in refusal("saxpy")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "is empty"),
        (b"1,2,3,4,5,6,7,8\n", "is not a .npy file"),
        (npy_bytes(SAXPY[1])[:-1], "is cut short: it has 31 of the 32 bytes"),
        (npy_bytes(SAXPY[1])[:40], "is cut short inside its header"),
        (npy_bytes(SAXPY[1])[:7], "is cut short inside its header"),
        (npy_bytes({"x": SAXPY[1]}), "pickled Python objects"),
        (npy_bytes(np.zeros(8, [("x", "f4")])), "holds records"),
        (b"\x93NUMPY\4\0" + bytes(99), "version 4"),
        (with_header("{'descr': '<f4', 'shape': (8,)}", bytes(32)), "damaged"),
        (with_header("{'descr':'<f4','fortran_order':False,'shape':(-8,)}", bytes(32)), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_npy(contents, cause, folder):
    (folder / "1.npy").write_bytes(contents)
    message = refusal("saxpy", folder)
    assert f"{folder}/1.npy" in message
    assert cause in message


def test_pipe_is_refused_without_waiting(folder):
    (folder / "1.npy").unlink()
    os.mkfifo(folder / "1.npy")
    assert "1.npy is not a regular file" in refusal("saxpy", folder)


def test_missing_and_foreign_sources(tmp_path):
    assert "No such file" in refusal("saxpy", tmp_path / "absent")
    (tmp_path / "in.csv").write_text("1,2,3,4,5,6\n")
    assert "is not a .npy, .npz or .safetensors file" in refusal("saxpy", tmp_path / "in.csv")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damaged_npz(save, tmp_path):
    path = tmp_path / "in.npz"
    save(path, *SAXPY)
    contents = bytearray(path.read_bytes())
    with zipfile.ZipFile(path) as archive:
        contents[archive.getinfo("arr_2.npy").header_offset - 8] ^= 1
    path.write_bytes(contents)
    assert f"arr_1.npy in {path} is damaged" in refusal("saxpy", path)
    path.write_bytes(contents[:-30])
    assert "cut short" in refusal("saxpy", path)


def test_oversized_member_is_refused_by_its_shape(tmp_path):
    np.savez_compressed(tmp_path / "in.npz", SAXPY[0], np.zeros(1 << 20, np.float32), SAXPY[2])
    assert "holds float32[1048576]" in refusal("saxpy", tmp_path / "in.npz")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda contents: contents[:-1], "is cut short: it has 31 of the 32 bytes"),
        (lambda contents: contents[:20], "is cut short inside its header"),
        (lambda contents: contents.replace(b"[4,36]", b"[4,35]"), "offsets do not match"),
        (lambda contents: contents.replace(b'"shape"', b'"shope"'), "damaged description"),
        (lambda contents: contents.replace(b'"2":', b'"1":'), "duplicate"),
    ],
)
def test_damaged_safetensors(damage, cause, tmp_path):
    (tmp_path / "in").write_bytes(damage(safetensors.numpy.save(numbered(SAXPY))))
    assert cause in refusal("saxpy", tmp_path / "in")

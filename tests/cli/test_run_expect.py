"""--expect and --samples."""

import zipfile

import numpy as np
import pytest
from commands import FIXTURES, contents_of, expected_of, export, refusal, run, save_folder

NAN, INFINITY = np.nan, np.inf


def compare(tmp_path, actual, expected, *arguments, status):
    """The first output of `passthrough` is its first input."""
    inputs = save_folder(tmp_path / "in", [np.float32(actual), np.zeros(3)])
    wanted = save_folder(tmp_path / "wanted", [np.float32(expected), np.zeros(3), np.zeros(3)])
    return run("passthrough", inputs, "--expect", wanted, *arguments, status=status).stdout


def compare_all_types(tmp_path, arrays, *arguments, status):
    folder = save_folder(tmp_path, arrays)
    inputs = FIXTURES / "all_types/inputs"
    return run("all_types", inputs, "--expect", folder, *arguments, status=status).stdout


def test_says_where_and_by_how_much(tmp_path):
    report = compare(tmp_path, [1, 2.5, 3, 7, 5], [1, 2, 3, 4, 5], status=1)
    assert "differs in 2 of 5 elements" in report
    assert "most, by 3, at [3]: got 7, expected 4" in report
    assert "first at [1]: got 2.5, expected 2" in report
    assert report.count("matches exactly") == 2


def test_position_in_a_matrix_and_outputs_are_still_written(tmp_path):
    arrays = expected_of("scan")
    arrays[3][4, 17] += 100
    arguments = ("--expect", save_folder(tmp_path / "e", arrays), "--output-dir", tmp_path / "out")
    assert "by 100, at [4,17]" in run("scan", FIXTURES / "scan/inputs", *arguments, status=1).stdout
    assert contents_of(tmp_path / "out") == contents_of(FIXTURES / "scan/expected")


@pytest.mark.parametrize(
    ("actual", "expected", "arguments", "status"),
    [
        (NAN, -NAN, [], 0),
        (INFINITY, INFINITY, [], 0),
        (0.0, -0.0, ["--rtol=0"], 0),
        (NAN, 1, ["--atol=1e30"], 1),
        (1, NAN, ["--atol=1e30"], 1),
        (1, INFINITY, [], 1),
        (-INFINITY, INFINITY, [], 1),
        (1.0001, 1, [], 0),
        (1e-5, 0, [], 0),
        (1.05, 1, [], 1),
        (1.0001, 1, ["--rtol=0"], 1),
        (1e-5, 0, ["--atol=0"], 1),
        (109, 100, ["--rtol=0.1", "--atol=0"], 0),
        (111, 100, ["--rtol=0.1", "--atol=0"], 1),
        (111, 100, ["--rtol=0.1", "--atol=2"], 0),
    ],
)
def test_tolerances(actual, expected, arguments, status, tmp_path):
    report = compare(
        tmp_path, [1, 1, actual, 1, 1], [1, 1, expected, 1, 1], *arguments, status=status
    )
    assert ("differs" in report) == bool(status)


def test_default_tolerance_follows_the_scale_of_the_data(tmp_path):
    assert "differs" in compare(tmp_path, [2e-9] * 5, [1e-9] * 5, status=1)
    assert "at [1]" in compare(tmp_path, [-1e30, 2, 1, 1, 1], [-1e30, 1, 1, 1, 1], status=1)


def test_mtol_follows_the_largest_finite_magnitude(tmp_path):
    actual, expected = [-100, np.inf, 1.5, 0, 0], [-100, np.inf, 1, 0, 0]
    compare(tmp_path, actual, expected, "--rtol", "0", "--mtol", "0.006", status=0)
    assert "atol 0.4" in compare(
        tmp_path, actual, expected, "--rtol", "0", "--mtol", "0.004", status=1
    )


def test_every_type_matches_itself(tmp_path):
    arrays = expected_of("all_types")
    assert compare_all_types(tmp_path, arrays, status=0).count("matches exactly") == len(arrays)


@pytest.mark.parametrize("tolerance", ["0", "0.9"])
def test_last_bit_counts_for_integers_always_and_for_floats_on_request(tolerance, tmp_path):
    arrays = [array.copy() for array in expected_of("all_types")]
    changed = [array for array in arrays if array.shape == (5,)]
    for array in changed:
        array[2:3].view(np.uint8)[0] ^= 1
    report = compare_all_types(tmp_path, arrays, "--rtol", tolerance, status=1)
    exact = [a for a in changed if tolerance == "0" or a.dtype == bool or "int" in a.dtype.name]
    assert report.count("differs in 1 of 5") == len(exact)


def test_int64_is_compared_past_the_precision_of_a_double(tmp_path):
    arrays = expected_of("all_types")
    next(array for array in arrays if array.dtype == np.int64)[4] -= 1
    report = compare_all_types(tmp_path, arrays, status=1)
    assert f"by 1, at [4]: got {2**63 - 1}, expected {2**63 - 2}" in report


def test_other_dynamic_size_is_a_difference(tmp_path):
    folder = save_folder(tmp_path, [np.zeros((3, 4)), expected_of("dynamic_shape")[1]])
    done = run("dynamic_shape", FIXTURES / "dynamic_shape/inputs", "--expect", folder, status=1)
    assert "got float32[3,5], expected float32[3,4]" in done.stdout


def test_expected_file_of_the_wrong_shape_is_a_bad_file(tmp_path):
    message = refusal("saxpy", "--random-inputs", "--expect", save_folder(tmp_path, [np.zeros(7)]))
    assert "output 0" in message
    assert "holds float64[7]" in message


@pytest.mark.parametrize("name", ["mlp", "ids"])
@pytest.mark.parametrize("packing", [{}, {"folder": "model/", "compression": zipfile.ZIP_DEFLATED}])
def test_samples(name, packing, tmp_path):
    assert "matches" in run(export(name, tmp_path / "p.xlagpu", **packing), "--samples").stdout


def test_samples_that_differ(tmp_path):
    program = export("counted_loop", tmp_path / "p.xlagpu", samples=False)
    with zipfile.ZipFile(program, "a") as archive:
        for folder in ["inputs", "expected"]:
            archive.write(FIXTURES / "counted_loop/inputs/0.npy", f"{folder}/0.npy")
    assert "differs" in run(program, "--samples", status=1).stdout


def test_no_samples(tmp_path):
    program = export("saxpy", tmp_path / "p.xlagpu", samples=False)
    assert "exported without sample inputs" in refusal(program, "--samples")
    assert "is not an export" in refusal("saxpy", "--samples")

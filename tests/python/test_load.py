"""The binding with host arrays. Nothing here needs JAX."""

import concurrent.futures
import gc
import sys
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import xlagpu

X = np.arange(8, dtype=np.float32)


@pytest.fixture
def saxpy(load_fixture):
    return load_fixture("saxpy")[0]


@pytest.mark.parametrize("graphs", [True, False])
@pytest.mark.parametrize(
    "name",
    [
        "all_types",
        "dynamic_shape",
        "empty",
        "ids",
        "layouts",
        "must_alias",
        "nested_tuples",
        "scan",
    ],
)
def test_fixtures_give_their_expected_outputs(load_fixture, name, graphs):
    model, inputs, expected = load_fixture(name, graphs=graphs)
    outputs = model(*inputs)
    outputs = outputs if len(expected) > 1 else [outputs]
    described = [[(a.dtype, a.shape, a.tolist()) for a in each] for each in (outputs, expected)]
    assert described[0] == described[1]


def test_loading_and_running_need_no_jax(run_python, fixtures):
    run_python(f"""
        import sys

        sys.modules["jax"] = None  # Importing it now fails.
        import numpy as np, xlagpu

        model = xlagpu.load({str(fixtures / "saxpy/exec.pb")!r}, device="emulator")
        assert model(2, np.ones(8), np.ones(8)).tolist() == [3] * 8
        assert "ml_dtypes" not in sys.modules
        """)


def test_auto_says_once_when_it_takes_the_emulator(run_python, fixtures):
    done = run_python(f"""
        import xlagpu

        for _ in range(2):
            print(xlagpu.load({str(fixtures / "saxpy/exec.pb")!r}).device)
        """)
    assert done.stderr.count("using the emulator") == (done.stdout == "emulator\n" * 2)


@pytest.mark.parametrize(
    "x",
    [
        X.astype(np.float64),
        X.astype(">f4"),
        np.repeat(X, 2)[::2],
        X[::-1].copy()[::-1],
        np.frombuffer(X.tobytes(), np.float32),
        X.tolist(),
    ],
    ids=["float64", "big-endian", "strided", "reversed", "read-only", "list"],
)
def test_arrays_are_converted_as_jax_would(saxpy, x):
    for a in (2, 2.0, np.float32(2), np.float64(2), np.array(2, np.float32)):
        assert_array_equal(saxpy(a, x, X), 3 * X)


def test_what_np_load_makes_of_bfloat16_is_taken(load_fixture):
    model, (a, b), (expected,) = load_fixture("shared_memory")
    assert a.dtype == ml_dtypes.bfloat16
    assert_array_equal(model(a.view("V2"), np.asfortranarray(b)), expected)
    with pytest.raises(TypeError, match="must be bfloat16"):
        model(a.view(np.float16), b)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1, X[:7], X), r"x must be float32\[8\], not float32\[7\]"),
        ((1, X.reshape(2, 4), X), r"x must be float32\[8\], not float32\[2, 4\]"),
        ((1, X, X.astype(np.int32)), r"y must be float32\[8\], not int32\[8\]"),
        ((1j, X, X), r"a must be float32\[\], not complex"),
        ((1, None, X), "x must be .*, not NoneType"),
        ((1, X), r"takes \(a, x, y\), but got 2 positional"),
    ],
)
def test_a_wrong_argument_is_named(saxpy, arguments, message):
    with pytest.raises(TypeError, match=message):
        saxpy(*arguments)
    assert_array_equal(saxpy(1, X, X), 2 * X)


@pytest.mark.parametrize("trips", [2**31, np.int64(-(2**31) - 1), 2**70])
def test_an_integer_that_does_not_fit_is_an_error(load_fixture, trips):
    model = load_fixture("while_loop")[0]
    with pytest.raises(OverflowError, match=f"trips holds {trips}"):
        model(trips, X)
    with pytest.raises(TypeError, match="not float"):
        model(1.5, X)


def test_dynamic_shapes_take_any_size_up_to_the_bound(load_fixture):
    model = load_fixture("dynamic_shape")[0]
    for columns in (8, 1, 0):
        x = np.arange(3.0 * columns).reshape(3, columns)
        assert_array_equal(model(x)[0], (2 * x).astype(np.float32), strict=True)
    with pytest.raises(TypeError, match=r"float32\[3, <=8\], not float64\[3, 9\]"):
        model(np.ones((3, 9)))


@pytest.mark.parametrize(
    ("file", "status"),
    [
        ("absent.pb", "NOT_FOUND"),
        ("README.md", "INVALID_ARGUMENT"),
        ("unsupported/exec.pb", "UNIMPLEMENTED"),
    ],
)
def test_errors_of_the_library_carry_its_status(fixtures, file, status):
    with pytest.raises(xlagpu.Error, match=file) as caught:
        xlagpu.load(fixtures / file, device="emulator")
    assert caught.value.status == status


def test_a_named_driver_that_is_missing_is_an_error(fixtures, tmp_path):
    with pytest.raises(xlagpu.Error, match="absent"):
        xlagpu.load(fixtures / "saxpy/exec.pb", driver=tmp_path / "absent.so")
    with pytest.raises(ValueError, match="cuda:N"):
        xlagpu.load(fixtures / "saxpy/exec.pb", device="gpu")


def test_ptx_may_lie_in_another_folder(load_fixture, fixtures):
    _, inputs, expected = load_fixture("constants")
    pickled, ptx = fixtures / "containers/constants.pickle", fixtures / "constants/exec.ptx"
    assert_array_equal(xlagpu.load(pickled, ptx=ptx, device="emulator")(*inputs)[0], expected[0])


def test_threads_share_a_model(load_fixture):
    model = load_fixture("while_loop")[0]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda trips: model(trips % 9, X + trips)[0], range(200)))
    assert_array_equal(results, [X + trips + trips % 9 for trips in range(200)])


def test_nothing_is_kept_after_a_call_or_a_model(load_fixture):
    model, x = load_fixture("saxpy")[0], X.copy()
    before = sys.getrefcount(x)
    result = weakref.ref(model(1, x, x))
    with pytest.raises(TypeError):
        model(1, x, None)
    assert sys.getrefcount(x) == before
    assert result() is None
    gc.disable()  # Device memory must not wait for the cycle collector.
    try:
        reference = weakref.ref(model)
        del model
        assert reference() is None
    finally:
        gc.enable()


def test_an_export_of_format_1_opens_whole(fixtures):
    """It was written by the first release. Never make it again."""
    model = xlagpu.load(fixtures / "exports/format-1.xlagpu", device="emulator")
    assert [info.name for info in model.inputs] == ["params['w']", "x"]
    result = model({"w": np.full(4, 2.0)}, np.arange(4.0), scale=3)
    assert result["y"].tolist() == [0, 7, 14, 21]
    assert result["n"] == 2

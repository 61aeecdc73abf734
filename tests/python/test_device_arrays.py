"""Arrays that stay on the device, and their exchange through DLPack."""

import copy

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import xlagpu
from xlagpu import _device, _native


class Foreign:
    """Another library's array: all that it shows is the DLPack protocol."""

    def __init__(self, array):
        self.__dlpack_device__ = array.__dlpack_device__
        self.__dlpack__ = array.__dlpack__


class OldForeign(Foreign):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream: array.__dlpack__(stream=stream)


def address(array):
    return array.memory()[0]


def test_results_stay_on_the_device_and_feed_another_model(load_fixture):
    saxpy, (a, x, y), _ = load_fixture("saxpy")
    loop = load_fixture("while_loop")[0]
    result = saxpy(*saxpy.to_device(a, x, y))
    assert isinstance(result, xlagpu.DeviceArray)
    assert (result.shape, result.dtype) == ((8,), np.float32)
    assert_array_equal(loop(3, result)[0], a * x + y + 3)


@pytest.mark.parametrize("wrap", [lambda array: array, Foreign, OldForeign])
@pytest.mark.parametrize("name", ["all_types", "empty", "layouts", "passthrough"])
def test_fixtures_run_from_device_arrays(load_fixture, name, wrap):
    model, inputs, expected = load_fixture(name)
    outputs = model(*map(wrap, model.to_device(*inputs)))
    assert [np.asarray(each).tolist() for each in outputs] == [each.tolist() for each in expected]


def test_dlpack_shares_memory_in_both_directions(load_fixture, monkeypatch):
    model, inputs, _ = load_fixture("saxpy")
    arrays = model.to_device(*inputs)
    bound, enqueue = [], _native.enqueue
    monkeypatch.setattr(_native, "enqueue", lambda c, a: (bound.extend(a), enqueue(c, a)))
    result = model(*map(Foreign, arrays))
    shared = _native.read_dlpack(result.__dlpack__())[0]
    assert bound == [*map(address, arrays), shared]


def test_a_capsule_keeps_its_memory_from_later_calls(load_fixture):
    model, inputs, _ = load_fixture("saxpy")
    arrays = model.to_device(*inputs)
    capsule = model(*arrays).__dlpack__(max_version=(1, 0))
    held = _native.read_dlpack(capsule)[0]
    later = model(*arrays)
    assert address(later) != held
    del capsule
    assert address(model(*arrays)) == held


def test_a_loop_of_calls_allocates_nothing(load_fixture, monkeypatch):
    model, (a, x, y), _ = load_fixture("saxpy")
    total = model.to_device(a, x, y)[2]
    for step in range(10):
        if step == 3:
            monkeypatch.delattr(_native, "allocate")
        total = model(a, x, total)
    assert_array_equal(total, y + 10 * a * x)


def test_a_donated_array_becomes_the_result(load_fixture):
    model, (state, delta), _ = load_fixture("donation")
    donated = model.to_device(state, delta)[0]
    before = address(donated)
    result = model(donated, delta)[0]
    assert address(result) == before
    assert_array_equal(result, state + delta)
    with pytest.raises(ValueError, match="was donated"):
        model(donated, delta)


def test_an_array_that_others_can_see_is_not_overwritten(load_fixture):
    model, (state, delta), _ = load_fixture("donation")
    array = model.to_device(state, delta)[0]
    assert_array_equal(model(array, array)[1], 2 * state)
    assert_array_equal(model(Foreign(array), delta)[0], state + delta)
    assert_array_equal(model(array, delta)[0], state + delta)
    assert_array_equal(array, state)
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(array)


@pytest.mark.parametrize("wrap", [lambda array: array, Foreign])
def test_a_device_array_that_does_not_fit_is_named(load_fixture, wrap):
    model, inputs, _ = load_fixture("layouts")
    x, nibbles = model.to_device(*inputs)
    with pytest.raises(TypeError, match=r"x must .*strides \(3, 1, 6\).*\(1, 8, 2\)"):
        model(wrap(model(x, nibbles)[0]), nibbles)
    with pytest.raises(TypeError, match=r"nibbles must be int4\[3, 5\]"):
        model(x, wrap(x))


def test_an_array_on_another_device_is_refused(load_fixture):
    model, (a, x, _), _ = load_fixture("saxpy")
    elsewhere = Foreign(x)
    elsewhere.__dlpack_device__ = lambda: (2, 1)
    with pytest.raises(TypeError, match="y is on cuda:1, but the model is on emulator"):
        model(a, x, elsewhere)


def test_a_cuda_driver_gives_arrays_of_dlpack_type_cuda(load_fixture):
    model, inputs, (expected,) = load_fixture("saxpy", device="cuda", driver=_native.EMULATOR)
    result = model(*map(Foreign, model.to_device(*inputs)))
    assert result.__dlpack_device__() == (2, 0)
    assert_array_equal(result, expected)


@pytest.mark.parametrize("versioned", [False, True])
def test_numpy_reads_our_capsules_and_we_read_its(versioned):
    array = np.arange(24, dtype=np.int16).reshape(4, 6)[1:, ::2]
    found = _native.read_dlpack(array.__dlpack__(max_version=(1, 0) if versioned else None))
    assert found == (array.ctypes.data, (0, 16, 1), (3, 3), (6, 2))
    ours = Foreign(array)
    geometry = found[2] + found[3]
    ours.__dlpack__ = lambda **_: _native.make_dlpack(
        array, found[0], (1, 0), found[1], geometry, versioned
    )
    assert_array_equal(np.from_dlpack(ours), array, strict=True)


def test_type_codes_are_those_of_jax(load_fixture):
    for info in load_fixture("all_types")[0].inputs:
        if info.type_bits in (8, 16, 32):
            capsule = jnp.asarray(np.zeros(2, info.dtype)).__dlpack__()
            assert _native.read_dlpack(capsule)[1] == _device.dlpack_type(info), info

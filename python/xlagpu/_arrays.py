"""The arrays of a signature, and the conversion of what users pass to fit them."""

import dataclasses
import sys
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from xlagpu import _native

_MAY_ALIAS, _MUST_ALIAS = 1, 2

# Unless 64 bits are turned on, JAX narrows these as they enter a function.
_NARROWED = {"float64": "float32", "complex128": "complex64", "int64": "int32", "uint64": "uint32"}
# A Python scalar may become any type of its own kind or a later one.
_KINDS = ("bool", "int", "float", "complex")


@dataclasses.dataclass(frozen=True)
class ArrayInfo:
    """One input or output. The fields after `shape` describe it in device memory."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    dynamic_dimensions: tuple[int, ...]  # Those whose size in `shape` is an upper bound.
    strides: tuple[int, ...]  # In elements.
    type_bits: int
    device_bits: int
    device_size: int
    donated_input: int | None  # The input that this output may overwrite.

    def __repr__(self) -> str:
        return f"{self.name}: {self.type_text()}"

    def type_text(self) -> str:
        bounds = (
            f"<={size}" if axis in self.dynamic_dimensions else size
            for axis, size in enumerate(self.shape)
        )
        return type_text(self.dtype, tuple(bounds))


def type_text(dtype: object, shape: tuple[object, ...]) -> str:
    return f"{dtype}[{', '.join(map(str, shape))}]"


def dense_strides(shape: tuple[int, ...], minor_to_major: Any) -> tuple[int, ...]:
    strides, stride = [0] * len(shape), 1
    for axis in minor_to_major:
        strides[axis] = stride
        stride *= shape[axis]
    return tuple(strides)


def array_info(fields: "_native.ArrayFields", default_name: str) -> ArrayInfo:
    name, type_name, type_bits, shape, is_dynamic, order, bits, size, alias, aliased_input = fields
    return ArrayInfo(
        name=name or default_name,
        dtype=np.dtype(getattr(ml_dtypes, type_name, type_name)),
        shape=shape,
        dynamic_dimensions=tuple(axis for axis, dynamic in enumerate(is_dynamic) if dynamic),
        strides=dense_strides(shape, order),
        type_bits=type_bits,
        device_bits=bits,
        device_size=size,
        donated_input=aliased_input if alias in (_MAY_ALIAS, _MUST_ALIAS) else None,
    )


def without_key_type(value: Any) -> Any:
    """An executable takes and gives a typed PRNG key as its uint32 words."""
    jax = sys.modules.get("jax")  # Without JAX loaded, nobody holds such a key.
    if jax and isinstance(value, jax.Array) and jax.dtypes.issubdtype(value, jax.dtypes.prng_key):
        return jax.random.key_data(value)
    return value


def to_host_array(value: Any, info: ArrayInfo) -> NDArray[Any]:
    """Return `value` as a dense array that fits `info`, converted only as JAX would."""
    is_scalar = type(value) in (bool, int, float, complex)
    array = np.asarray(value if is_scalar else without_key_type(value))
    if is_scalar:
        convertible = _KINDS.index(type(value).__name__) <= _kind_index(info.dtype)
    else:
        if array.dtype.type is np.void and array.dtype.itemsize == info.dtype.itemsize:
            # np.save and np.load turn the types of ml_dtypes into plain bytes.
            array = array.view(info.dtype) if info.dtype.isbuiltin == 2 else array
        convertible = info.dtype.name in (array.dtype.name, _NARROWED.get(array.dtype.name))
    if not convertible or not _shape_fits(array.shape, info):
        found = type_text(array.dtype, array.shape)
        found = type(value).__name__ if is_scalar or array.dtype == object else found
        raise TypeError(f"{info.name} must be {info.type_text()}, not {found}")
    if "int" in info.dtype.name and array.dtype != info.dtype and array.size:
        limits = ml_dtypes.iinfo(info.dtype)
        for extreme in (int(array.min()), int(array.max())):
            if not limits.min <= extreme <= limits.max:
                raise OverflowError(f"{info.name} holds {extreme}, which is no {info.dtype}")
    # The view gives the very dtype object that the extension compares with.
    return array.astype(info.dtype, order="C", copy=False).view(info.dtype)


def _kind_index(dtype: np.dtype[Any]) -> int:
    return next(index for index, kind in enumerate(_KINDS) if kind in dtype.name)


def _shape_fits(shape: tuple[int, ...], info: ArrayInfo) -> bool:
    return len(shape) == len(info.shape) and all(
        size <= bound if axis in info.dynamic_dimensions else size == bound
        for axis, (size, bound) in enumerate(zip(shape, info.shape, strict=True))
    )

"""A function's arguments and result as the manifest records them, usable without JAX.

A tree is ARRAY, None, or {"kind": ..., "keys": [...], "children": [...]}. Its kind is "list",
"tuple", "dict", "namedtuple" or, for another class with attributes, "object".
"""

import collections
import contextlib
import itertools
import operator
import re
import sys
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

ARRAY = "array"

Tree = Any
Flattener = Callable[[Any, list[Any]], object]
Builder = Callable[[Iterator[Any]], Any]


def count_arrays(tree: Tree) -> int:
    if tree is None or tree == ARRAY:
        return int(tree == ARRAY)
    return sum(map(count_arrays, tree["children"]))


def sequence_of(children: list[Tree]) -> Tree:
    return {"kind": "tuple", "keys": list(range(len(children))), "children": children}


def child_name(name: str, kind: str, key: Any) -> str:
    return f"{name}.{key}" if kind in ("namedtuple", "object") else f"{name}[{key!r}]"


def static_text(value: Any) -> str:
    """The repr, less any address, which would differ in the next process."""
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def _keys(tree: Tree) -> list[Any]:
    """JSON turns a key that is a tuple into a list."""

    def restore(key: Any) -> Any:
        return tuple(map(restore, key)) if isinstance(key, list) else key

    return [restore(key) for key in tree["keys"]]


def builder(tree: Tree) -> Builder:
    """Return a function that builds a value from an iterator over its arrays."""
    if tree is None:
        return lambda arrays: None
    if tree == ARRAY:
        return next
    keys = _keys(tree)
    make: Callable[[Any], Any]
    match tree["kind"]:
        case "dict":
            make = lambda values: dict(zip(keys, values, strict=True))  # noqa: E731
        case "object":
            make = lambda values: types.SimpleNamespace(**dict(zip(keys, values, strict=True)))  # noqa: E731
        case "namedtuple":
            make = collections.namedtuple("Fields", keys, rename=True)._make  # type: ignore[attr-defined]
        case kind:
            make = {"list": list, "tuple": tuple}[kind]
    if all(child == ARRAY for child in tree["children"]):
        return lambda arrays: make(itertools.islice(arrays, len(keys)))
    children = [builder(child) for child in tree["children"]]
    return lambda arrays: make([child(arrays) for child in children])


def flattener(tree: Tree, name: str) -> Flattener:
    """Return a function that appends a value's arrays to a list. Errors call the value `name`."""
    if tree == ARRAY:
        return lambda value, arrays: arrays.append(value)
    if tree is None:

        def check_none(value: Any, arrays: list[Any]) -> None:
            if value is not None:
                raise TypeError(f"{name} must be None, as it was at export")

        return check_none
    names = [child_name(name, tree["kind"], key) for key in _keys(tree)]
    return _node_flattener(_children_getter(tree, name), tree["children"], names)


def _node_flattener(
    get_children: Callable[[Any], Sequence[Any]], trees: list[Tree], names: list[str]
) -> Flattener:
    if all(tree == ARRAY for tree in trees):
        return lambda value, arrays: arrays.extend(get_children(value))
    flatteners = [
        None if tree == ARRAY else flattener(tree, name)
        for tree, name in zip(trees, names, strict=True)
    ]

    def flatten(value: Any, arrays: list[Any]) -> None:
        for flatten_child, child in zip(flatteners, get_children(value)):  # noqa: B905
            if flatten_child:
                flatten_child(child, arrays)
            else:
                arrays.append(child)

    return flatten


def _children_getter(tree: Tree, name: str) -> Callable[[Any], Sequence[Any]]:
    kind, keys = tree["kind"], _keys(tree)
    count = len(keys)
    by_key = operator.itemgetter(*keys) if count > 1 else lambda value: [value[k] for k in keys]

    def from_sequence(value: Any) -> Sequence[Any]:
        items = value if isinstance(value, (tuple, list)) else _children_by_jax(value)
        if items is None or len(items) != count:
            found = type(value).__name__ if items is None else f"one of {len(items)}"
            raise TypeError(f"{name} must be a {kind} of {count}, not {found}")
        return items

    def from_mapping(value: Any) -> Sequence[Any]:
        if type(value) is dict and len(value) == count:
            try:
                return by_key(value)
            except KeyError:
                pass
        if not isinstance(value, Mapping):
            raise TypeError(f"{name} must be a dict with keys {keys}, not {type(value).__name__}")
        missing, extra = [key for key in keys if key not in value], value.keys() - keys
        if missing or extra:
            problem = f"lacks {missing[0]!r}" if missing else f"has the extra key {extra.pop()!r}"
            raise TypeError(f"{name} {problem}")
        return [value[key] for key in keys]

    def from_attributes(value: Any) -> Sequence[Any]:
        if type(value) is tuple:
            return from_sequence(value)
        if type(value) is not dict:
            with contextlib.suppress(AttributeError):
                return [getattr(value, key) for key in keys]
        return from_mapping(value)

    return {"list": from_sequence, "tuple": from_sequence, "dict": from_mapping}.get(
        kind, from_attributes
    )


def _children_by_jax(value: Any) -> Sequence[Any] | None:
    """Only JAX can open a class that was registered with it without names for its parts."""
    jax = sys.modules.get("jax")
    if not jax or isinstance(value, Mapping):
        return None
    children, _ = jax.tree.flatten(value, is_leaf=lambda child: child is not value)
    return None if children and children[0] is value else list(children)


class Parameters:
    """Turns the arguments of a call into the executable's inputs.

    Each entry of `arguments` has a "name", "keyword" if it was exported as one, and either a
    "tree" or, under "static", the repr of the value that was compiled in.
    """

    def __init__(self, arguments: list[dict[str, Any]]) -> None:
        self._arguments = arguments
        self._dynamic = [argument for argument in arguments if "tree" in argument]
        trees = [argument["tree"] for argument in self._dynamic]
        self.tree = sequence_of(trees)
        self.array_count = count_arrays(self.tree)
        self._flatten = _node_flattener(tuple, trees, [each["name"] for each in self._dynamic])
        by_position = not any(argument.get("keyword") for argument in self._dynamic)
        self._usual_count = len(trees) if by_position else None

    def flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        arrays: list[Any] = []
        try:
            is_usual = len(args) == self._usual_count and not kwargs
            self._flatten(args if is_usual else self._bind(args, kwargs), arrays)
        except TypeError:
            is_flat = all(_is_array(value) for value in args)
            if kwargs or len(args) != self.array_count or not is_flat or self._has_keywords():
                raise
            return list(args)
        return arrays

    def _has_keywords(self) -> bool:
        return self._usual_count is None

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        unnamed = [
            argument
            for argument in self._arguments
            if argument["name"] not in kwargs and not argument.get("keyword")
        ]
        if len(args) != len(unnamed):  # Static arguments may be left out.
            unnamed = [argument for argument in unnamed if "tree" in argument]
        values = {each["name"]: value for each, value in zip(unnamed, args, strict=False)} | kwargs
        needed = [argument["name"] for argument in self._dynamic]
        known = {argument["name"] for argument in self._arguments}
        if len(args) != len(unnamed) or not set(needed) <= values.keys() <= known:
            usage = (each["name"] + "=" * bool(each.get("keyword")) for each in self._dynamic)
            given = f"{len(args)} positional" + "".join(f", {name}=" for name in kwargs)
            raise TypeError(f"the function takes ({', '.join(usage)}), but got {given}")
        for argument in self._arguments:
            name, exported = argument["name"], argument.get("static")
            if exported is not None and name in values and static_text(values[name]) != exported:
                raise TypeError(f"{name} was exported as static {exported}, not {values[name]!r}")
        return [values[name] for name in needed]


def _is_array(value: Any) -> bool:
    return hasattr(value, "shape") or isinstance(value, (int, float, complex))

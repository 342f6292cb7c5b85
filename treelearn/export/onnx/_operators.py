"""Collect the operators and the constants of an ONNX graph."""

from collections.abc import Callable, Iterable
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import AttributeProto, TensorProto, helper, numpy_helper

_DOMAINS = {
    "LabelEncoder": "ai.onnx.ml",
    "TreeEnsemble": "ai.onnx.ml",
    "Tokenizer": "com.microsoft",
}


class Operators:
    """A growing list of operators. The methods take and return the names of tensors."""

    def __init__(self, reserved_names: Iterable[str]) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        #: These give the types of some tensors, which ONNX may be unable to infer.
        self.declared_types: dict[str, Any] = {}
        # These map each node and each constant to its name, so that it is not added again.
        self._node_names: dict[Any, str] = {}
        self._constant_names: dict[Any, str] = {}
        n_underscores = max(len(name) - len(name.lstrip("_")) for name in reserved_names)
        self._new_names = (f"{'_' * (n_underscores + 1)}{number}" for number in count())

    def add(self, operator: str, *inputs: str, node_name: str = "", **attributes: Any) -> str:
        """Add an operator, or reuse an equal one that has no attributes.

        A runtime quotes `node_name` if the operator fails.
        """
        key = (operator, inputs) if not attributes else None
        if key in self._node_names:
            return self._node_names[key]
        name = next(self._new_names)
        # This operator also has to return the number of pieces of each text.
        outputs = [name, next(self._new_names)] if operator == "StringSplit" else [name]
        domain = _DOMAINS.get(operator, "")
        # The names of nodes must differ.
        node_name = node_name and f"{node_name} ({name})"
        node = helper.make_node(operator, inputs, outputs, node_name, domain=domain)
        node.attribute.extend(_make_attribute(*each) for each in attributes.items())
        self.nodes.append(node)
        if key:
            self._node_names[key] = name
        return name

    def constant(self, value: Any, dtype: Any = np.float64) -> str:
        array = np.asarray(value, dtype)
        content = tuple(array.flat) if array.dtype == object else array.tobytes()
        key = (array.dtype, array.shape, content)
        if key not in self._constant_names:
            self._constant_names[key] = next(self._new_names)
            self.constants.append(numpy_helper.from_array(array, self._constant_names[key]))
        return self._constant_names[key]

    def integers(self, value: Any) -> str:
        """Add a constant of type int64."""
        return self.constant(value, np.int64)

    def as_integers(self, value: str) -> str:
        return self.add("Cast", value, to=TensorProto.INT64)

    def as_doubles(self, value: str) -> str:
        return self.add("Cast", value, to=TensorProto.DOUBLE)

    def pick(self, values: NDArray[Any], position: str) -> str:
        """Take the element of a constant array at each position."""
        return self.add("Gather", self.constant(values, values.dtype), self.as_integers(position))

    def look_up(self, value: str, keys: NDArray[Any], results: Any, default: int) -> str:
        """Map each value to the integer result of its key, or to `default` if it is not a key."""
        # No type is inferred after a Tokenizer, and the checker of onnx 1.23 or older then crashes.
        key_type = helper.np_dtype_to_tensor_dtype(keys.dtype)
        self.declared_types[value] = helper.make_tensor_value_info(value, key_type, None)
        return self.add(
            "LabelEncoder",
            value,
            keys_tensor=keys,
            values_tensor=np.asarray(results, np.int64),
            default_tensor=np.array([default], np.int64),
        )

    def check(self, value: str, is_refused: str, reason: str) -> str:
        """Return a number as it is, and fail with a reason if any row is refused."""
        # ONNX has no operator that raises an error, but an index that is out of range does.
        zero = self.add(
            "Gather", self.constant([0]), self.as_integers(is_refused), node_name=reason
        )
        return self.add("Add", value, zero)

    def repeat(self, step: Callable[[str], str], first: str, n_steps: int) -> str:
        """Apply the operators that `step` adds to a vector of integers, so many times over."""
        number, goes_on, state = (next(self._new_names) for _ in range(3))
        outer = self.nodes, self._node_names
        self.nodes, self._node_names = [], {}
        still_goes_on, next_state = self.add("Identity", goes_on), step(state)
        describe = helper.make_tensor_value_info
        body = helper.make_graph(
            self.nodes,
            "step",
            [
                describe(number, TensorProto.INT64, []),
                describe(goes_on, TensorProto.BOOL, []),
                describe(state, TensorProto.INT64, [None]),
            ],
            [
                describe(still_goes_on, TensorProto.BOOL, []),
                describe(next_state, TensorProto.INT64, [None]),
            ],
        )
        self.nodes, self._node_names = outer
        return self.add("Loop", self.integers(n_steps), self.constant(True, bool), first, body=body)


def _make_attribute(name: str, value: Any) -> Any:
    """Return an attribute, in which an array becomes a tensor."""
    if isinstance(value, np.ndarray):
        return helper.make_attribute(name, numpy_helper.from_array(value))
    if isinstance(value, list):
        # The helper checks the type of every item. Filling the field directly is 3.2 times as
        # fast (100,000 integers, against `helper.make_attribute`).
        return AttributeProto(name=name, type=AttributeProto.INTS, ints=value)
    return helper.make_attribute(name, value)

"""Translate terms into an ONNX graph.

Each term becomes a tensor with one element for each row, or a scalar if it is constant. Numbers and
category codes are doubles, and NaN is missing.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from onnx import AttributeProto, TensorProto, helper, numpy_helper

import treelearn
from treelearn._data.encodings import PLAIN, CategoricalEncoding
from treelearn._data.errors import InputError, show
from treelearn._model.fitted import Fitted
from treelearn._model.forest import Forest
from treelearn._model.terms import Term, sort_topologically, total
from treelearn.export.expression._formula import build_formula, list_plain_labels
from treelearn.export.expression._tree_terms import Columns
from treelearn.export.onnx._onnx_trees import MAX_GROUP_NODES, group_trees, make_tree_attributes

_OPSETS, _IR_VERSION = {"": 19, "ai.onnx.ml": 4}, 9
_ML_OPERATORS = ("LabelEncoder", "TreeEnsembleRegressor")
_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "greatest": "Max",
    "least": "Min",
    "all": "And",
    "any": "Or",
    "greater": "Greater",
    "at_least": "GreaterOrEqual",
    "equal": "Equal",
}
_COMPARISONS = {"at_most": "LessOrEqual", "above": "Greater"}
# An ONNX file holds at most 2 GB, and one test of a tree takes about 60 bytes.
MAX_TESTS, MAX_TERMS = 30_000_000, 500_000


def _add_trees(forest: Forest, columns: Columns, n_outputs: int) -> list[Term]:
    """Return the sum of the trees for each output, with one ``trees`` term for each group."""
    n_tests = len(forest.kind) + len(forest.key) + forest.value.size // 7
    if n_tests > MAX_TESTS or forest.n_nodes.max() > MAX_GROUP_NODES:
        raise InputError(
            f"This model is too large for the 2 GB of an ONNX file: it has {n_tests:,} nodes, "
            "categories and values. Use fewer or smaller trees."
        )
    sums: list[list[Term]] = [[] for _ in range(n_outputs)]
    for group in group_trees(forest):
        used = np.unique(group.column[~group.is_leaf])
        group_sums = Term("trees", tuple(map(columns, used.tolist())), (group, used))
        for at, value in enumerate(group.value.sum(axis=0)):
            item = Term("item", (group_sums,), at) if len(used) else total([value])
            sums[group.first_output[0] + at].append(item)
    return list(map(total, sums))


class GraphBuilder:
    """A builder of one model's ONNX graph. Most of its methods return the name of a tensor."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.schema = fitted, fitted.schema
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        #: This maps each node or constant to its name, so that an equal one is not added again.
        self.cache: dict[Any, str] = {}
        encodings = self.schema.encodings.items()
        self.text_columns = {
            at for at, each in encodings if isinstance(each, CategoricalEncoding) and each.texts
        }
        self.is_matrix = self.schema.names is None and not self.text_columns
        self.names = ["X"]
        if not self.is_matrix:
            self.names = list(map(self.schema.column_name, range(self.schema.n_columns)))
        if "" in self.names:
            raise InputError("An ONNX input cannot have an empty name. Rename that column.")
        #: Internal names start with this, and no input's name does.
        self.prefix = "_"
        while any(name.startswith(self.prefix) for name in self.names):
            self.prefix += "_"

    def build(self) -> Any:
        """Return the finished ``onnx.ModelProto``."""
        formula = build_formula(self.fitted, _add_trees)
        terms = sort_topologically(
            [term for each in formula for term in (each.prediction, *each.probabilities)]
        )
        if len(terms) > MAX_TERMS:
            raise InputError(
                f"This model needs {len(terms):,} ONNX terms, but the limit is {MAX_TERMS:,}."
            )
        values: dict[Term, str] = {}
        for term in terms:
            values[term] = self._translate(term, [values[arg] for arg in term.args])
        outputs = []
        for at, output in enumerate(formula):
            number, value = (
                f"_{at}" * (len(formula) > 1),
                self._broadcast(values[output.prediction]),
            )
            dtype: Any = np.dtype(np.float64)
            if self.fitted.labels:
                labels = np.array(list_plain_labels(self.fitted.classes[at]), object)
                labels = labels if isinstance(labels[0], str) else np.array(labels.tolist())
                value, dtype = self._pick(labels, value), labels.dtype
            outputs.append(self._output(f"prediction{number}", value, dtype))
            if probabilities := [values[each] for each in output.probabilities]:
                matrix = self._stack(probabilities)
                outputs.append(
                    self._output(
                        f"probabilities{number}", matrix, np.dtype(float), len(probabilities)
                    )
                )
        graph = helper.make_graph(
            self.nodes, self.fitted.name, self._list_inputs(), outputs, self.constants
        )
        return helper.make_model(
            graph,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(*each) for each in _OPSETS.items()],
            producer_name="treelearn",
            producer_version=treelearn.__version__,
        )

    def _list_inputs(self) -> list[Any]:
        shape = ["n_rows", *[self.schema.n_columns] * self.is_matrix]
        types = {True: TensorProto.STRING, False: TensorProto.DOUBLE}
        return [
            helper.make_tensor_value_info(name, types[at in self.text_columns], shape)  # type: ignore[arg-type]
            for at, name in enumerate(self.names)
        ]

    def _output(self, name: str, value: str, dtype: Any, *width: int) -> Any:
        """Make a tensor an output, under a name that no input has, and return its description."""
        while name in self.names:
            name += "_"
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(dtype), ["n_rows", *width]
        )

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Add an operator, or reuse an equal one that has no attributes."""
        key = (operator, inputs) if not attributes else None
        if key in self.cache:
            return self.cache[key]
        name = f"{self.prefix}{len(self.nodes)}"
        node = helper.make_node(
            operator, inputs, [name], domain="ai.onnx.ml" * (operator in _ML_OPERATORS)
        )
        node.attribute.extend(_make_attribute(*each) for each in attributes.items())
        self.nodes.append(node)
        if key:
            self.cache[key] = name
        return name

    def _constant(self, value: Any, dtype: Any = np.float64) -> str:
        array = np.asarray(value, dtype)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self.cache:
            self.cache[key] = f"{self.prefix}c{len(self.constants)}"
            self.constants.append(numpy_helper.from_array(array, self.cache[key]))
        return self.cache[key]

    def _broadcast(self, value: str) -> str:
        """Expand a tensor, which may be a scalar, to one element for each row."""
        if "n_rows" not in self.cache:
            self.cache["n_rows"] = self._node("Shape", self.names[0], end=1)
        return self._node("Expand", value, self.cache["n_rows"])

    def _stack(self, values: Sequence[str]) -> str:
        """Stack tensors as the columns of a matrix."""
        axis = self._constant([1], np.int64)
        return self._node(
            "Concat",
            *(self._node("Unsqueeze", self._broadcast(each), axis) for each in values),
            axis=1,
        )

    def _as_integers(self, value: str) -> str:
        return self._node("Cast", value, to=TensorProto.INT64)

    def _pick(self, values: Any, position: str) -> str:
        """Take the element of a constant array at each row's position."""
        return self._node(
            "Gather", self._constant(values, values.dtype), self._as_integers(position)
        )

    def _look_up(self, value: str, keys: Any, results: Any, default: int) -> str:
        """Map each row's value to the result of its key, or to `default` if it is not a key."""
        found = self._node(
            "LabelEncoder",
            value,
            keys_tensor=keys,
            values_tensor=np.asarray(results, np.int64),
            default_tensor=np.array([default], np.int64),
        )
        return self._node("Cast", found, to=TensorProto.DOUBLE)

    def _read(self, index: int) -> str:
        """Read an input column as numbers or category codes. An unseen category becomes NaN."""
        encoding, label = self.schema.encodings.get(index, PLAIN), self.schema.column_label(index)
        pairs = encoding.pairs
        if len(np.unique(pairs.real)) < len(pairs) or (len(pairs) and index in self.text_columns):
            cause = (
                "mixes text with other values"
                if index in self.text_columns
                else "has values that float64 merges"
            )
            raise InputError(f"ONNX cannot take column {label}, which {cause}.")
        if self.is_matrix:
            value = self._node("Gather", "X", self._constant(index, np.int64), axis=1)
        else:
            value = self.names[index]
        if not isinstance(encoding, CategoricalEncoding):
            return value
        if encoding.texts:
            keys = np.array(list(map(_encode_text, encoding.texts)), object)
        else:  # Adding 0 turns -0.0 into 0.0.
            keys, value = pairs.real.copy(), self._node("Add", value, self._constant(0))
        codes = self._look_up(value, keys, np.arange(len(keys)), -1)
        return self._node(
            "Where", self._node("Less", codes, self._constant(0)), self._constant(np.nan), codes
        )

    def _translate(self, term: Term, args: list[str]) -> str:
        """Add the operators of a term, given the tensors of its arguments."""
        op, data = term.op, term.data
        if op in _OPERATORS:
            return reduce(lambda left, right: self._node(_OPERATORS[op], left, right), args)
        if op == "case":
            choices = zip(args[-3::-2], args[-2::-2], strict=True)
            return reduce(
                lambda rest, choice: self._node("Where", *choice, rest), choices, args[-1]
            )
        if op == "number":
            return self._constant(data)
        if op == "nan_as_missing":
            return args[0]
        if op == "input":
            return self._read(data)
        if op == "trees":
            return self._add_group(data[0], data[1], args) if args else ""
        if op == "key":
            key = self._as_integers(args[0])
            for digit, n_codes in zip(args[1:], data[1:], strict=True):
                shifted = self._node("Mul", key, self._constant(n_codes, np.int64))
                key = self._node("Add", shifted, self._as_integers(digit))
            return key
        return self._translate_unary(term, args[0])

    def _translate_unary(self, term: Term, value: str) -> str:
        op, data = term.op, term.data
        if op in _COMPARISONS:
            return self._node(_COMPARISONS[op], value, self._constant(data))
        if op in ("exp", "missing"):
            return self._node("Exp" if op == "exp" else "IsNaN", value)
        if op == "item":
            return self._node("Gather", value, self._constant(data, np.int64), axis=1)
        if op == "pick":
            return self._pick(data, value)
        if op == "find":
            return self._look_up(value, *data)
        if op == "outside" and not data:
            return self._node("Not", self._node("IsNaN", value))
        if op == "among" and len(data) == 1:
            return self._node("Equal", value, self._constant(data[0]))
        is_missing, shifted = (
            self._node("IsNaN", value),
            self._node("Add", value, self._constant(1)),
        )
        code = self._node("Where", is_missing, self._constant(0), shifted)
        if op == "code":
            return code
        is_listed = np.isin(np.arange(self.schema.n_categories[term.args[0].data]), data)
        return self._pick(np.r_[False, is_listed ^ (op == "outside")], code)

    def _add_group(self, group: Forest, used: Any, columns: list[str]) -> str:
        """Add a group of trees, and return the matrix of each row's summed values."""
        attributes = make_tree_attributes(group, used.searchsorted(group.column))
        leaves = self._node("TreeEnsembleRegressor", self._stack(columns), **attributes)
        values = self._pick(group.value * group.can_end[:, None], leaves)
        return self._node("ReduceSum", values, self._constant([1], np.int64), keepdims=0)


def _encode_text(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise InputError(f"ONNX cannot hold the text {show(text)}, which is not Unicode.") from None


def _make_attribute(name: str, value: Any) -> Any:
    if name.endswith("_tensor"):
        return helper.make_attribute(name, numpy_helper.from_array(value))
    if not isinstance(value, np.ndarray):
        return helper.make_attribute(name, value)
    # The helper checks the type of every item. Filling the field directly is 3.2 times as
    # fast (100,000 integers, against `helper.make_attribute`).
    field = {"i": "ints", "f": "floats", "O": "strings"}[value.dtype.kind]
    items: Any = {field: value.tolist()}
    return AttributeProto(name=name, type=getattr(AttributeProto, field.upper()), **items)

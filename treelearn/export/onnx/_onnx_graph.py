"""Translate terms into an ONNX graph.

Each term becomes a tensor with one element for each row, or a scalar if it is constant. Numbers and
category codes are doubles, and NaN is missing.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

import treelearn
from treelearn._data.encodings import PLAIN, CategoricalEncoding, NumericEncoding, OrdinalEncoding
from treelearn._data.errors import InputError
from treelearn._model.fitted import Fitted
from treelearn._model.forest import Forest
from treelearn._model.pipelines.columns import InputSchema
from treelearn._model.pipelines.evaluation import UNKNOWN_CATEGORY
from treelearn._model.pipelines.model import PipelineModel
from treelearn._model.terms import Term, sort_topologically, total
from treelearn.export.expression._categories import list_number_codes
from treelearn.export.expression._formula import build_formula, list_plain_labels, trace_model
from treelearn.export.expression._tree_terms import Columns
from treelearn.export.onnx._onnx_inputs import Inputs, PipelineInputs
from treelearn.export.onnx._onnx_text import TextReader
from treelearn.export.onnx._onnx_trees import group_trees, sum_trees
from treelearn.export.onnx._onnx_words import WORD_OPERATIONS
from treelearn.export.onnx._operators import Operators

_OPSETS, _IR_VERSION = {"": 21, "ai.onnx.ml": 5}, 10
_WORD_OPSETS = {"com.microsoft": 1}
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
_FUNCTIONS = {"exp": "Exp", "log": "Log", "floor": "Floor", "sqrt": "Sqrt", "missing": "IsNaN"}
_COMPARISONS = {"at_most": "LessOrEqual", "above": "Greater"}
# An ONNX file holds at most 2 GB, and one test of a tree takes about 60 bytes.
MAX_TESTS, MAX_TERMS = 30_000_000, 500_000


def _add_trees(forest: Forest, columns: Columns, n_outputs: int) -> list[Term]:
    """Return the sum of the trees for each output, with one ``trees`` term for each group."""
    n_tests = len(forest.kind) + len(forest.key) + forest.value.size // 7
    if n_tests > MAX_TESTS:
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

    def __init__(self, fitted: Fitted | PipelineModel) -> None:
        self.fitted = fitted
        schema, self.formula = trace_model(fitted, partial(build_formula, add_trees=_add_trees))
        self.schema = schema
        self.inputs = PipelineInputs(schema) if isinstance(schema, InputSchema) else Inputs(schema)
        self.graph = Operators(self.inputs.names)
        self.n_rows = self.graph.add("Shape", self.inputs.names[0], end=1)

    def build(self) -> Any:
        """Return the finished ``onnx.ModelProto``."""
        formula = self.formula
        results = [(each.prediction, *each.probabilities, each.score) for each in formula]
        terms = sort_topologically([term for each in results for term in each if term])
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
                labels = _list_labels(self.fitted.classes[at])
                value, dtype = self.graph.pick(labels, value), labels.dtype
            elif output.score:
                value, dtype = self.graph.as_integers(value), np.dtype(np.int64)
            outputs.append(self._output(f"prediction{number}", value, dtype))
            if output.score:
                score = self._broadcast(values[output.score])
                outputs.append(self._output("score", score, np.dtype(float)))
            if probabilities := [values[each] for each in output.probabilities]:
                matrix = self._stack(probabilities)
                outputs.append(
                    self._output(
                        f"probabilities{number}", matrix, np.dtype(float), len(probabilities)
                    )
                )
        graph = helper.make_graph(
            self.graph.nodes, self.fitted.name, self._list_inputs(), outputs, self.graph.constants
        )
        graph.value_info.extend(self.graph.declared_types.values())
        opsets = _OPSETS | (_WORD_OPSETS if any(term.op == "words" for term in terms) else {})
        return helper.make_model(
            graph,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(*each) for each in opsets.items()],
            producer_name="treelearn",
            producer_version=treelearn.__version__,
        )

    def _list_inputs(self) -> list[Any]:
        shape = ["n_rows", *[self.inputs.table.n_columns] * self.inputs.is_matrix]
        types = {True: TensorProto.STRING, False: TensorProto.DOUBLE}
        # A pipeline may read a column several times.
        positions = {name: at for at, name in enumerate(self.inputs.names)}
        return [
            helper.make_tensor_value_info(name, types[at in self.inputs.text_columns], shape)  # type: ignore[arg-type]
            for name, at in positions.items()
        ]

    def _output(self, name: str, value: str, dtype: Any, *width: int) -> Any:
        """Make a tensor an output, under a name that no input has, and return its description."""
        while name in self.inputs.names:
            name += "_"
        self.graph.nodes.append(helper.make_node("Identity", [value], [name]))
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(dtype), ["n_rows", *width]
        )

    def _broadcast(self, value: str) -> str:
        """Expand a tensor, which may be a scalar, to one element for each row."""
        return self.graph.add("Expand", value, self.n_rows)

    def _stack(self, values: Sequence[str]) -> str:
        """Stack tensors as the columns of a matrix."""
        axis = self.graph.integers([1])
        return self.graph.add(
            "Concat",
            *(self.graph.add("Unsqueeze", self._broadcast(each), axis) for each in values),
            axis=1,
        )

    def _read(self, index: int) -> str:
        """Read an input as numbers, codes or positions. A missing cell becomes NaN."""
        graph, encoding = self.graph, self.schema.encodings.get(index, PLAIN)
        own = encoding.categories if isinstance(encoding, OrdinalEncoding) else encoding
        is_text, cause = index in self.inputs.text_columns, None
        if len(np.unique(own.pairs.real)) < len(own.pairs):
            cause = "has values that float64 merges"
        elif is_text and len(own.pairs):
            cause = "mixes text with other values"
        if cause:
            label = self.schema.column_label(index)
            raise InputError(f"ONNX cannot take column {label}, which {cause}.")
        if self.inputs.is_matrix:
            value = graph.add("Gather", "X", graph.integers(self.inputs.sources[index]), axis=1)
        else:
            value = self.inputs.names[index]
        if isinstance(own, NumericEncoding):
            return TextReader(graph, value).parse(own) if is_text else value
        if is_text:
            codes = TextReader(graph, value).match_categories(own)
            if index in self.inputs.blank_is_missing:
                is_blank = graph.add("Equal", codes, graph.integers(own.texts.index("")))
                codes = graph.add("Where", is_blank, graph.integers(-1), codes)
        else:
            codes = self._match_numbers(own, value)
            if own.codes_unseen:
                is_unmatched = graph.add("Less", codes, graph.integers(0))
                is_unseen = graph.add("Xor", is_unmatched, graph.add("IsNaN", value))
                codes = graph.add("Where", is_unseen, graph.integers(own.unseen_code), codes)
        if isinstance(encoding, OrdinalEncoding):
            # An index of -1 takes the last position, which is NaN.
            codes = graph.add("Max", codes, graph.integers(-1))
            return graph.pick(encoding.positions.astype(np.float64), codes)
        is_missing = graph.add("Less", codes, graph.integers(0))
        return graph.add("Where", is_missing, graph.constant(np.nan), graph.as_doubles(codes))

    def _match_numbers(self, categories: CategoricalEncoding, value: str) -> str:
        """Return the code of each number as an integer, which is -1 if it matches nothing."""
        graph, (codes, float32_codes) = self.graph, list_number_codes(categories)
        # Adding 0 turns -0.0 into 0.0.
        value = graph.add("Add", value, graph.constant(0))
        found = graph.look_up(value, np.array(list(codes)), list(codes.values()), -1)
        if not float32_codes:
            return found
        rounded = graph.as_doubles(graph.add("Cast", value, to=TensorProto.FLOAT))
        keys, results = np.array(list(float32_codes)), list(float32_codes.values())
        return graph.add("Max", found, graph.look_up(rounded, keys, results, -1))

    def _translate(self, term: Term, args: list[str]) -> str:
        """Add the operators of a term, given the tensors of its arguments."""
        op, data = term.op, term.data
        if op in _OPERATORS:
            return reduce(lambda left, right: self.graph.add(_OPERATORS[op], left, right), args)
        if op == "case":
            choices = zip(args[-3::-2], args[-2::-2], strict=True)
            return reduce(
                lambda rest, choice: self.graph.add("Where", *choice, rest), choices, args[-1]
            )
        if op == "number":
            return self.graph.constant(data)
        if op in WORD_OPERATIONS:
            operand = args[0] if args else self.inputs.names[data]
            return WORD_OPERATIONS[op](self.graph, operand, data)
        if op in ("nan_as_missing", "integer", "column"):
            return args[0]
        if op == "checked":
            return self.graph.check(args[0], args[1], f"column {data} has {UNKNOWN_CATEGORY}")
        if op == "input":
            return self._read(data)
        if op == "trees":
            return sum_trees(self.graph, data[0], data[1], self._stack(args)) if args else ""
        if op == "key":
            key = self.graph.as_integers(args[0])
            for digit, n_codes in zip(args[1:], data[1:], strict=True):
                shifted = self.graph.add("Mul", key, self.graph.integers(n_codes))
                key = self.graph.add("Add", shifted, self.graph.as_integers(digit))
            return key
        return self._translate_unary(term, args[0])

    def _translate_unary(self, term: Term, value: str) -> str:
        op, data = term.op, term.data
        if op in _COMPARISONS:
            return self.graph.add(_COMPARISONS[op], value, self.graph.constant(data))
        if op in _FUNCTIONS:
            return self.graph.add(_FUNCTIONS[op], value)
        if op == "item":
            return self.graph.add("Gather", value, self.graph.integers(data), axis=1)
        if op == "pick":
            return self.graph.pick(data, value)
        if op == "rank":
            column = self.graph.add("Unsqueeze", self._broadcast(value), self.graph.integers([1]))
            is_past = self.graph.add("GreaterOrEqual", column, self.graph.constant(data))
            counted = self.graph.as_doubles(is_past)
            return self.graph.add("ReduceSum", counted, self.graph.integers([1]), keepdims=0)
        if op == "category":
            is_missing = self.graph.add("Equal", value, self.graph.constant(0))
            code = self.graph.add("Sub", value, self.graph.constant(1))
            return self.graph.add("Where", is_missing, self.graph.constant(np.nan), code)
        if op == "find":
            return self.graph.as_doubles(self.graph.look_up(value, *data))
        if op == "outside" and not data:
            return self.graph.add("Not", self.graph.add("IsNaN", value))
        if op == "among" and len(data) == 1:
            return self.graph.add("Equal", value, self.graph.constant(data[0]))
        is_missing, shifted = (
            self.graph.add("IsNaN", value),
            self.graph.add("Add", value, self.graph.constant(1)),
        )
        code = self.graph.add("Where", is_missing, self.graph.constant(0), shifted)
        if op == "code":
            return code
        operand = term.args[0]
        n_codes = self.schema.n_categories[operand.data] if operand.op == "input" else operand.data
        is_listed = np.isin(np.arange(n_codes), data)
        return self.graph.pick(np.r_[False, is_listed ^ (op == "outside")], code)


def _list_labels(classes: list[Any]) -> NDArray[Any]:
    """Return labels as an array. Integers that fit in no 64-bit type become text."""
    labels = list_plain_labels(classes, range(-(2**63), 2**63))
    if type(classes[0]) is int and isinstance(labels[0], str):
        labels = list_plain_labels(classes, range(2**64))
        return np.array(labels, object if isinstance(labels[0], str) else np.uint64)
    return np.array(labels, object if isinstance(labels[0], str) else None)

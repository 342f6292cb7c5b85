"""Export a model as an ONNX graph."""

from typing import Any

from numpy.typing import NDArray

from treelearn._extras import import_extra
from treelearn._model.pipelines.evaluation import TableEvaluator
from treelearn._model.pipelines.model import PipelineModel
from treelearn.export.expression._formula import read_model
from treelearn.export.onnx._onnx_inputs import Inputs, PipelineInputs


def export_onnx(model: Any) -> Any:
    """Build an ONNX model that takes the table's own columns, and computes in float64.

    It needs the extra ``onnx``.

    Parameters
    ----------
    model : estimator
        Any fitted classifier or regressor but a deep forest. It may be inside a search, a
        ``Pipeline`` or one of the wrappers that :ref:`pipelines` lists.

    Returns
    -------
    onnx.ModelProto
        Each column is an input of its own name and of shape ``(n_rows,)``. A model that was fitted
        without names has the inputs ``x0``, ``x1`` and so on if it has text, and otherwise one
        matrix, ``X``. The outputs are ``prediction`` and, for a classifier, ``probabilities``.
        An isolation forest adds ``score``, which is its ``score_samples``.

    See Also
    --------
    onnx_inputs : Turn a table into the inputs of the graph.

    Examples
    --------
    >>> import numpy as np, onnxruntime, pandas as pd
    >>> from treelearn import CARTClassifier, export_onnx
    >>> model = CARTClassifier().fit(pd.DataFrame({"plan": ["free", "pro"]}), ["leaves", "stays"])
    >>> session = onnxruntime.InferenceSession(export_onnx(model).SerializeToString())
    >>> session.run(["prediction"], {"plan": np.array(["pro"])})[0].tolist()
    ['stays']
    """
    fitted = read_model(model, "export_onnx")
    import_extra("onnx", "onnx")
    from treelearn.export.onnx._onnx_graph import GraphBuilder

    return GraphBuilder(fitted).build()


def onnx_inputs(model: Any, X: Any) -> dict[str, NDArray[Any]]:
    """Return the arrays with which a model's ONNX graph predicts for a table.

    The table is read and checked as by ``predict``, so missing text, dates and categories need no
    preparation.

    Parameters
    ----------
    model : estimator
        Any model that `export_onnx` takes.
    X : table of shape (n_rows, n_columns)
        Any table that the model's ``predict`` takes. A sparse one becomes dense.

    Returns
    -------
    dict of str to ndarray
        An array for each input of the graph, by name.

    Examples
    --------
    >>> import onnxruntime, pandas as pd
    >>> from treelearn import CARTClassifier, export_onnx, onnx_inputs
    >>> X = pd.DataFrame({"plan": ["pro", "", None]})
    >>> model = CARTClassifier().fit(X, ["stays", "leaves", "asks"])
    >>> session = onnxruntime.InferenceSession(export_onnx(model).SerializeToString())
    >>> session.run(["prediction"], onnx_inputs(model, X))[0].tolist()
    ['stays', 'leaves', 'asks']
    """
    fitted = read_model(model, "onnx_inputs")
    if isinstance(fitted, PipelineModel):
        return PipelineInputs(TableEvaluator(fitted).readings).feed_cells(X)
    return Inputs(fitted.schema).feed(fitted.estimator._read_table(X))

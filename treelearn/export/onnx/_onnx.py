"""Export a model as an ONNX graph."""

from typing import Any

from treelearn._extras import import_extra
from treelearn._model.fitted import Fitted


def export_onnx(model: Any) -> Any:
    """Build an ONNX model that takes the table's own columns, and computes in float64.

    It needs the extra ``onnx``.

    Parameters
    ----------
    model : estimator
        Any fitted classifier or regressor but a deep forest.

    Returns
    -------
    onnx.ModelProto
        Each column is an input of its own name and of shape ``(n_rows,)``. Text is a string tensor,
        in which anything that training did not see, such as ``""``, is missing. All else is float64
        with NaN for missing, and times are seconds since 1970. A model that was fitted without
        names has the inputs ``x0``, ``x1`` and so on if it has text, and otherwise one matrix,
        ``X``. The outputs are ``prediction`` and, for a classifier, ``probabilities``.

    Examples
    --------
    >>> import numpy as np, onnxruntime, pandas as pd
    >>> from treelearn import CARTClassifier, export_onnx
    >>> model = CARTClassifier().fit(pd.DataFrame({"plan": ["free", "pro"]}), ["leaves", "stays"])
    >>> session = onnxruntime.InferenceSession(export_onnx(model).SerializeToString())
    >>> session.run(["prediction"], {"plan": np.array(["pro"])})[0].tolist()
    ['stays']
    """
    fitted = Fitted.of(model)
    fitted.check_flat("export_onnx")
    import_extra("onnx", "onnx")
    from treelearn.export.onnx._onnx_graph import GraphBuilder

    return GraphBuilder(fitted).build()

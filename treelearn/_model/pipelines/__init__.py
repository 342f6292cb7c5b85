"""scikit-learn's pipelines and wrappers around treelearn's estimators, as data and as terms.

Start with `model`, whose `PipelineModel` is a tree of the `wrappers`, such as a calibration, and of
the `steps`, such as a scaler. `conversion` builds it from scikit-learn's objects, and `precision`
tells it which of them computed in float32. *Tracing* the model passes descriptions of the table's
`columns` through the steps, and gives a graph of terms. SQL and ONNX translate that graph, and
`evaluation` computes it for `RowPredictor` and for the estimator in `frozen`, which `load` returns.
"""

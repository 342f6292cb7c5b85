"""The ONNX export.

Start with `_onnx`, the public function. `_onnx_graph` translates terms into operators, and
`_onnx_trees` translates the trees. Only `_onnx_graph` imports the optional package onnx.
"""

"""The ONNX export.

Start with `_onnx`, the public functions. `_onnx_graph` translates terms into operators, which
`_operators` collects. `_onnx_trees` and `_onnx_loop` translate the trees, and `_onnx_text` reads
text. `_onnx_inputs` names and fills the inputs. Only it and `_onnx` work without the package onnx.
"""

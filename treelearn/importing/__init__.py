"""Import the fitted models of XGBoost, LightGBM, CatBoost and scikit-learn.

Start with `_import`, which finds the reader for a model or a file. Each `_from_*` module is one
reader. It describes the model as a `ForeignModel`, which `_builder` checks and turns into one of
the estimators in `_estimators`. `_columns` reads a table by the rules of the model's library.

`_ubjson` decodes XGBoost's binary files, and `_lightgbm_columns` names LightGBM's categories.
`_cbm` and `_catboost_json` read CatBoost's two formats as `_catboost_parts`, and
`_catboost_statistics` turns its statistics of categories into lookups.
"""

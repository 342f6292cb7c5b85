"""The losses that gradient boosting and RGF minimise.

Start at ``base``, which defines `Loss`, and `ScoredRows`, the rows whose derivatives a loss fills
in. ``regression`` and ``classification`` have one small class for each loss, over the compiled
formulas in ``derivatives.h``. ``custom_loss`` wraps a user's function, and ``registry`` maps the
values of the ``loss`` parameter to those classes.
"""

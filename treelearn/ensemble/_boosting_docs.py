"""The parts of their docstrings that the gradient-boosting estimators share."""

_CLASSIFIER_LOSS = """\
    loss : "log_loss" or callable, default="log_loss"
        The logistic loss for two classes, or softmax for more. A function ``loss(y, scores)`` gets
        the classes as positions in ``classes_``, and returns each score's gradient and hessian."""

_REGRESSOR_LOSS = """\
    loss : str or callable, default="squared_error"
        One of ``"squared_error"``, ``"absolute_error"``, ``"huber"``, ``"quantile"``,
        ``"poisson"``, ``"gamma"`` and ``"tweedie"``. A function ``loss(y, scores)`` returns each
        score's gradient and hessian.
    quantile : float or list of float, default=0.5
        The quantile that ``loss="quantile"`` predicts. With a list, ``predict`` has a column for
        each, and the columns never cross. A tuned HistGBDT calibrates each by cross-validation.
    huber_delta : float or "auto", default="auto"
        The error beyond which ``loss="huber"`` is linear. ``"auto"`` is twice the median distance
        of ``y`` from its median.
    tweedie_power : float, default=1.5
        Under ``loss="tweedie"``, the variance grows as this power of the mean, from 1 to 2."""

_CLASS_WEIGHT = """
    class_weight : dict, list of dict or "balanced", default=None
        A factor on the weights of each class, in the validation loss too. ``"balanced"`` makes the
        classes weigh the same. It does not change the sizes of leaves. With several labels, it
        applies to each label by itself, and may be a list with a dict for each."""

_QUANTILES = """
    quantiles_ : ndarray
        The quantiles that the model predicts. This is set only with a list in ``quantile``."""

_CLASSES = """
    classes_ : ndarray
        The sorted labels, or the positions of the columns of a multi-label ``y``."""


def describe_booster(
    rounds: str, own_parameters: str, own_attributes: str = "", *, is_classifier: bool
) -> str:
    return f"""\
    Parameters
    ----------
{rounds}
{_CLASSIFIER_LOSS if is_classifier else _REGRESSOR_LOSS}
{own_parameters}
    l1_regularization : float, default=0.0
        The amount by which each leaf's sum of gradients is shrunk toward zero.
    max_features_per_tree : int, float, {{"sqrt", "log2"}}, default=1.0
        How many columns, or what fraction of them, each tree draws.
    monotonic_cst : array-like or dict, default=None
        For each column, or by name or position: 1 if the prediction may only rise with it, -1 if it
        may only fall, and 0 if it is free. For two classes, that is the second's probability.
    interaction_cst : {{"pairwise", "no_interactions"}} or list of lists, default=None
        Groups of column names or positions. The columns on a path from a root all come from one
        group. The columns that are in no group form one more group.
    categorical_features : {{"from_dtype", "all"}} or array-like, default="from_dtype"
        Unordered categories, and text that is not numbers or dates, are always categorical. Names,
        positions or a mask add other columns to them.
    offset : str or int, default=None
        The name or position of a column of ``X`` that is added to the raw score and is never split
        on, such as the logarithm of an exposure under ``loss="poisson"``, or log odds for two
        classes. It must be finite in ``fit``. Later, a missing one counts as the training mean.
    early_stopping : bool or "auto", default="auto"
        Whether to stop once the validation score no longer rises, and keep the best round.
        ``"auto"`` does so if ``fit`` is given ``X_val``, or if ``cv`` is set.
    scoring : str or callable, default="loss"
        The validation score: minus the loss, or any scikit-learn scorer or its name.
    validation_fraction : float, default=0.1
        The fraction of rows set aside when ``early_stopping=True`` and there is neither ``X_val``
        nor ``cv``.
    cv : int, splitter or iterable of (train, test) indices, default=None
        The splits on which a tuned model is tuned, and on which any other stops early. The final
        model is fitted on all the rows. A splitter is given ``groups``. If the splits go forward in
        time, as those of ``TimeSeriesSplit`` do, no row learns its statistics from a later one.
    tol : float, default=0.0
        By how much a validation score must beat the best.
    warm_start : bool, default=False
        Whether ``fit`` adds rounds to the fitted model, up to ``n_estimators`` in all.
    n_jobs : int, default=-1
        The maximum number of threads; -1 uses all cores. The model does not depend on it.
    random_state : int or RandomState, default=None
        The seed for the draws of rows, of columns and of the validation split.
    verbose : int, default=0
        If not 0, show a progress bar with the running loss.{_CLASS_WEIGHT * is_classifier}

    Attributes
    ----------{_CLASSES if is_classifier else _QUANTILES}
    n_estimators_ : int
        The number of rounds that the model has.{own_attributes}
    train_score_ : ndarray
        Minus the mean training loss, before the first round and after each that was run.
    validation_score_ : ndarray
        The validation score at the same points. It is empty if there were no validation rows.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` had any.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's fraction of the gain of all splits."""

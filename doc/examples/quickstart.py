"""Fit treelearn on a raw table, and print held-out scores and times beside sklearn.tree's.

Without arguments this uses data that scikit-learn ships.
"""

import argparse
import time
from pathlib import Path

import pandas as pd
from sklearn import datasets
from sklearn.compose import make_column_transformer
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import treelearn

# A target of whole numbers with no more distinct values than this is taken for classes.
MAX_NUMBERED_CLASSES = 20
ROW = "{:<44}{:>10}{:>10}{:>12}"


def make_models(X, is_classification):
    if is_classification:
        tree, booster = treelearn.CARTClassifier, treelearn.HistGBDTClassifier
        peer = DecisionTreeClassifier(random_state=0)
    else:
        tree, booster = treelearn.CARTRegressor, treelearn.HistGBDTRegressor
        peer = DecisionTreeRegressor(random_state=0)
    # scikit-learn's tree takes only numbers, so it needs an encoder. treelearn's do not.
    encoder = make_column_transformer(
        (
            OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
            list(X.select_dtypes(exclude="number")),
        ),
        remainder="passthrough",
    )
    return {
        "sklearn.tree, after an ordinal encoder": make_pipeline(encoder, peer),
        tree.__name__: tree(),
        f'{tree.__name__}(ccp_alpha="cv")': tree(ccp_alpha="cv", random_state=0),
        booster.__name__: booster(),
    }


def holds_classes(y):
    if not pd.api.types.is_numeric_dtype(y) or pd.api.types.is_bool_dtype(y):
        return True
    return y.nunique() <= MAX_NUMBERED_CLASSES and (y == y.round()).all()


def compare(title, X, y, is_classification):
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    task, measure = ("classes", "accuracy") if is_classification else ("numbers", "R2")
    score = accuracy_score if is_classification else r2_score
    print(f"{title}: {len(X):,} rows, {X.shape[1]} columns, a target of {task}")
    print(ROW.format("on a held-out quarter", measure, "fit", "predict"))
    for name, model in make_models(X, is_classification).items():
        start = time.perf_counter()
        try:
            model.fit(X_train, y_train)
            fitted = time.perf_counter()
            predictions = model.predict(X_test)
        except (TypeError, ValueError) as error:
            if not name.startswith("sklearn"):
                raise SystemExit(f"{name}: {error}") from None
            print(f"{name:<44}failed: {str(error).splitlines()[0]}")
            continue
        times = (f"{seconds:.3f} s" for seconds in (fitted - start, time.perf_counter() - fitted))
        print(ROW.format(name, f"{score(y_test, predictions):.4f}", *times))
    ranked = pd.Series(model.feature_importances_, X.columns).nlargest(3)
    print("Columns that the booster uses most:", ", ".join(map(str, ranked.index)), end="\n\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a CSV or Parquet file")
    parser.add_argument("target", nargs="?", help="the column to predict")
    parser.add_argument("--task", choices=["classes", "numbers"], help="by default, guessed")
    parser.add_argument("--sep", default=",", help="a CSV file's separator; by default a comma")
    parser.add_argument("--decimal", default=".", help="its decimal mark; by default a point")
    parser.add_argument("--encoding", default="utf-8", help="its encoding; by default UTF-8")
    parser.add_argument("--dates", nargs="+", default=[], metavar="COLUMN", help="its date columns")
    parser.add_argument("--date-format", default="ISO8601", help="such as %%d/%%m/%%Y")
    arguments = parser.parse_args()
    if arguments.file is None:
        compare("Handwritten digits", *datasets.load_digits(return_X_y=True, as_frame=True), True)
        compare("Diabetes", *datasets.load_diabetes(return_X_y=True, as_frame=True), False)
        return
    try:
        table = read_table(arguments)
    except (OSError, LookupError, ValueError) as error:
        parser.error(f"cannot read {arguments.file}: {error}")
    if arguments.target not in table:
        parser.error(f"the target must be one of these columns: {list(table)}")
    if (is_unlabelled := table[arguments.target].isna()).any():
        print(f"Left out {is_unlabelled.sum():,} rows that have no {arguments.target}.")
    X = table[~is_unlabelled]
    if len(X) < 2:
        parser.error(f"{arguments.file} needs at least two rows that have a target")
    y = X.pop(arguments.target)
    is_classification = arguments.task == "classes" if arguments.task else holds_classes(y)
    compare(arguments.file.name, X, y, is_classification)


def read_table(arguments):
    if arguments.file.suffix.lower() in (".parquet", ".pq"):
        return pd.read_parquet(arguments.file)
    table = pd.read_csv(
        arguments.file,
        sep=arguments.sep,
        decimal=arguments.decimal,
        encoding=arguments.encoding,
        dtype=dict.fromkeys(arguments.dates, str),
        # Otherwise rows that end in a separator would shift every column by one.
        index_col=False,
        low_memory=False,
    )
    for name in arguments.dates:
        dates = pd.to_datetime(table[name], format=arguments.date_format, errors="coerce", utc=True)
        if len(unread := table[name][dates.isna()].dropna()):
            raise ValueError(f"column {name!r} has {unread.iloc[0]!r}; give its --date-format")
        table[name] = dates
    return table


if __name__ == "__main__":
    main()

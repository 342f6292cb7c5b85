"""Fit treelearn on a raw table, and print held-out scores and times beside sklearn.tree's.

Without arguments this uses data that scikit-learn ships.
"""

import argparse
import itertools
import time
import warnings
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
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "vertical bars"}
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
        tree.__name__: tree(random_state=0),
        f'{tree.__name__}(ccp_alpha="cv")': tree(ccp_alpha="cv", random_state=0),
        booster.__name__: booster(random_state=0),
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
    messages = {}
    for name, model in make_models(X, is_classification).items():
        start = time.perf_counter()
        try:
            with warnings.catch_warnings(record=True, action="always", category=UserWarning) as new:
                model.fit(X_train, y_train)
            messages.update(dict.fromkeys(str(each.message) for each in new))
            fitted = time.perf_counter()
            predictions = model.predict(X_test)
        except (TypeError, ValueError) as error:
            if not name.startswith("sklearn"):
                raise ValueError(
                    f"{error} In this script, give --drop, --categorical or --dates with the "
                    "column's name, or see --help."
                ) from None
            print(f"{name:<44}failed: {str(error).splitlines()[0]}")
            continue
        times = (f"{seconds:.3f} s" for seconds in (fitted - start, time.perf_counter() - fitted))
        print(ROW.format(name, f"{score(y_test, predictions):.4f}", *times))
    for message in messages:
        print("Warning:", message)
    ranked = pd.Series(model.feature_importances_, X.columns).nlargest(3)
    print("Columns that the booster uses most:", ", ".join(map(str, ranked.index)), end="\n\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a CSV or Parquet file")
    parser.add_argument("target", nargs="?", help="the column to predict")
    parser.add_argument("--task", choices=["classes", "numbers"], help="by default, guessed")
    columns = {"nargs": "+", "default": [], "metavar": "COLUMN"}
    parser.add_argument("--drop", **columns, help="columns to leave out, such as ids")
    parser.add_argument("--categorical", **columns, help="columns to read as categories")
    parser.add_argument("--sep", default=",", help="a CSV file's separator; by default a comma")
    parser.add_argument("--decimal", default=".", help="its decimal mark; by default a point")
    parser.add_argument("--thousands", help="its thousands separator; by default none")
    parser.add_argument("--encoding", default="utf-8", help="its encoding; by default UTF-8")
    parser.add_argument("--skip-lines", type=int, default=0, help="the lines above its header")
    parser.add_argument("--dates", **columns, help="its date columns")
    parser.add_argument("--date-format", default="ISO8601", help="such as %%d/%%m/%%Y")
    arguments = parser.parse_args()
    if arguments.file is None:
        compare("Handwritten digits", *datasets.load_digits(return_X_y=True, as_frame=True), True)
        compare("Diabetes", *datasets.load_diabetes(return_X_y=True, as_frame=True), False)
        return
    try:
        X, y = split_target(read_table(arguments), arguments)
        is_classification = arguments.task == "classes" if arguments.task else holds_classes(y)
        compare(arguments.file.name, X, y, is_classification)
    except (OSError, LookupError, ValueError) as error:
        parser.exit(2, f"{arguments.file}: {' '.join(str(error).split())}\n")


def read_table(arguments):
    if arguments.file.suffix.lower() in (".parquet", ".pq"):
        return pd.read_parquet(arguments.file)
    try:
        with warnings.catch_warnings():
            # pandas would otherwise drop the cells of a row that has more than the header.
            warnings.simplefilter("error", pd.errors.ParserWarning)
            table = pd.read_csv(
                arguments.file,
                sep=arguments.sep.replace("\\t", "\t"),
                decimal=arguments.decimal,
                thousands=arguments.thousands,
                encoding=arguments.encoding,
                skiprows=arguments.skip_lines,
                skipinitialspace=True,
                dtype=dict.fromkeys(arguments.dates, str),
                # Otherwise rows that end in a separator would shift every column by one.
                index_col=False,
                low_memory=False,
            )
    except UnicodeError:
        raise ValueError(
            f"It is not in {arguments.encoding}. Give its --encoding, such as cp1252 or utf-16."
        ) from None
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise ValueError(explain_header(arguments) or error) from None
    table = table.rename(columns=str.strip).dropna(how="all")
    if arguments.target not in table and (cause := explain_header(arguments)):
        raise ValueError(cause)
    return table


def explain_header(arguments):
    """Say why the header of a CSV file was not found, or return None if the cause is not clear."""
    with arguments.file.open(encoding=arguments.encoding, errors="replace") as file:
        lines = list(itertools.islice(file, arguments.skip_lines + 20))
    for number, line in enumerate(lines):
        for mark, name in SEPARATORS.items():
            if mark in line and arguments.target in (
                cell.strip(' "\n\ufeff') for cell in line.split(mark)
            ):
                if number > arguments.skip_lines:
                    return f"The header is on line {number + 1}. Give --skip-lines {number}."
                if mark != arguments.sep:
                    return f"The columns are separated by {name}. Give --sep {mark!r}."
                return None
    return None


def split_target(table, arguments):
    """Return the other columns and the target, of the rows that have one."""
    for name in (arguments.target, *arguments.dates, *arguments.drop, *arguments.categorical):
        if name not in table:
            raise ValueError(f"There is no column {name!r}. The columns are {list(table)}.")
    if arguments.task != "classes":
        check_no_text_among_numbers(table[arguments.target])
    for name in arguments.dates:
        dates = pd.to_datetime(table[name], format=arguments.date_format, errors="coerce", utc=True)
        if len(unread := table[name][dates.isna()].dropna()):
            raise ValueError(f"The column {name!r} has {unread.iloc[0]!r}. Give its --date-format.")
        table[name] = dates
    if (is_unlabelled := table[arguments.target].isna()).any():
        print(f"Left out {is_unlabelled.sum():,} rows that have no {arguments.target}.")
    X = table[~is_unlabelled].astype(dict.fromkeys(arguments.categorical, "category"))
    if len(X) < 2:
        raise ValueError("At least two rows must have a target.")
    return X.drop(columns=[arguments.target, *arguments.drop]), X[arguments.target]


def check_no_text_among_numbers(y):
    """Refuse a target of numbers that was read as text, since it would be taken for classes."""
    if not pd.api.types.is_string_dtype(y := y.dropna()) or y.dtype == "category":
        return
    unread = y[pd.to_numeric(y, errors="coerce").isna()]
    if len(unread) and y.str.fullmatch(r"\W*\d[\d.,'\s]*\W*").mean() > 0.9:
        raise ValueError(
            f"The target {y.name!r} holds numbers, but also {unread.iloc[0]!r}. Remove any row of "
            "units or notes, give --decimal or --thousands, or give --task classes."
        )


if __name__ == "__main__":
    main()

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SCRIPT = Path(__file__).parents[1] / "doc" / "examples" / "quickstart.py"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [SCRIPT.name, *arguments])
        runpy.run_path(str(SCRIPT), run_name="__main__")
        return capsys.readouterr().out

    return run


def score_of(name, output):
    return float(next(line for line in output.splitlines() if line.startswith(name))[44:54])


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    town = rng.choice(["Oslo", "Köln", None], 400)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, 400), "D")
    price = np.where(town == "Köln", 10.5, 0.25) + 4 * (day.month > 5)
    return pd.DataFrame({"town": town, "day": day, "price": np.r_[np.nan, price[1:]]})


def test_without_arguments_it_uses_shipped_data(run):
    output = run()
    assert score_of("HistGBDTClassifier", output) > score_of("sklearn.tree", output) > 0.8
    assert score_of("HistGBDTRegressor", output) > 0


@pytest.mark.parametrize("name", ["table.csv", "table.parquet"])
def test_it_reads_a_file(run, tmp_path, table, name):
    table.to_parquet(tmp_path / "table.parquet")
    table.to_csv(tmp_path / "table.csv", sep=";", decimal=",", encoding="cp1252", index=False)
    options = ["--sep", ";", "--decimal", ",", "--encoding", "cp1252", "--dates", "day"]
    output = run(name, "price", *options)
    assert "Left out 1 rows" in output
    assert score_of("CARTRegressor", output) > 0.98


def test_an_unknown_target_lists_the_columns(run, tmp_path, table, capsys):
    table.to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(SystemExit, match="2"):
        run("table.csv", "cost")
    assert "['town', 'day', 'price']" in capsys.readouterr().err


def test_dates_in_another_format_are_refused_until_it_is_given(run, tmp_path, table, capsys):
    table.to_csv(tmp_path / "table.csv", index=False, date_format="%d/%m/%Y")
    arguments = ["table.csv", "price", "--dates", "day"]
    with pytest.raises(SystemExit):
        run(*arguments)
    assert "column 'day' has" in capsys.readouterr().err
    assert score_of("CARTRegressor", run(*arguments, "--date-format", "%d/%m/%Y")) > 0.98


@pytest.mark.parametrize(
    ("rewrite", "cause", "options"),
    [
        (lambda text: text.replace(",", ";"), "semicolons. Give --sep ';'", ["--sep", ";"]),
        (lambda text: text.replace(",", "\t"), "separated by tabs", ["--sep", r"\t"]),
        (lambda text: "Prices, by town\n\n" + text, "header is on line 3", ["--skip-lines", "2"]),
    ],
)
def test_another_layout_is_named_with_its_option(
    run, tmp_path, table, capsys, rewrite, cause, options
):
    (tmp_path / "table.csv").write_text(rewrite(table.to_csv(index=False)), "utf-8")
    with pytest.raises(SystemExit, match="2"):
        run("table.csv", "price")
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert score_of("CARTRegressor", run("table.csv", "price", *options)) > 0.98


def test_a_row_of_units_does_not_turn_the_target_into_classes(run, tmp_path, table, capsys):
    header, body = table.to_csv(index=False).split("\n", 1)
    (tmp_path / "table.csv").write_text(f"{header}\n,,EUR\n{body}", "utf-8")
    with pytest.raises(SystemExit):
        run("table.csv", "price")
    assert "'price' holds numbers, but also 'EUR'" in capsys.readouterr().err


def test_a_refused_column_can_be_dropped_or_read_as_categories(run, tmp_path, table, capsys):
    table.to_csv(tmp_path / "table.csv", index=False, date_format="%d/%m/%Y")
    with pytest.raises(SystemExit, match="2"):
        run("table.csv", "price")
    assert "--drop" in capsys.readouterr().err
    assert "1 columns" in run("table.csv", "price", "--drop", "day")
    assert "2 columns" in run("table.csv", "price", "--categorical", "day")


def test_a_warning_is_printed_once_below_the_scores(run, tmp_path, table):
    table["order"] = [f"order-{at}" for at in range(len(table))]
    table.to_csv(tmp_path / "table.csv", index=False)
    output = run("table.csv", "price")
    assert output.count("looks like an identifier") == 1
    assert output.index("HistGBDTRegressor") < output.index("Warning: Column 'order'")

"""The stored keys are exactly those of format 2, and ``doc/format.rst`` names every one.

A failure here means that the format has changed. A new key needs a place in this file and on that
page, and a reader that copes with its absence. An existing key may not be renamed or removed.
"""

import functools
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zoo
from sklearn.base import is_classifier

import treelearn as tl
from treelearn import _base
from treelearn._data.schema import Schema
from treelearn._model.features.arithmetic import OPERATORS
from treelearn._model.features.calendar_parts import PARTS, RECURRING_DAYS
from treelearn._model.forest import NodeKind
from treelearn._model.packing import pack
from treelearn._storage import values
from treelearn._train.boosting.presets import PRESETS
from treelearn._train.features.selection import DERIVERS

SPECIFICATION = Path(__file__).parents[2] / "doc" / "format.rst"

_HIST_PARAMETERS = """
    categorical_features categorical_method cv derived_features early_stopping effort grow_policy
    interaction_cst l1_regularization l2_regularization learning_rate loss max_bins max_depth
    max_features max_features_per_tree max_leaf_nodes min_child_weight min_samples_leaf
    min_split_gain monotonic_cst n_estimators n_iter_no_change n_jobs preset random_state
    sampling_method subsample text_features tol validation_fraction verbose warm_start
"""
#: For each family, the parameters that its classifier or its regressor has.
PARAMETERS = {
    "AdaBoost": """
        categorical_features estimator learning_rate loss n_estimators n_jobs random_state verbose
    """,
    "C45": """
        binary_splits categorical_features class_weight collapse confidence laplace max_depth
        max_features mdl_correction min_samples_leaf min_samples_split missing pruning
        random_state subtree_raising threshold validation_fraction
    """,
    "C50": """
        categorical_features class_weight confidence cost_matrix early_stopping global_pruning
        max_depth max_features min_samples_leaf min_samples_split missing n_estimators
        random_state rules soft_thresholds subsets winnow
    """,
    "CART": """
        categorical_features ccp_alpha class_weight criterion cv max_bins max_depth max_features
        max_leaf_nodes min_impurity min_impurity_decrease min_samples_leaf min_samples_split
        min_weight_fraction_leaf monotonic_cst random_state splitter
    """,
    "CatEncoder": """
        categorical_features combinations counts cv n_permutations prior random_state scheme
        smoothing target_type
    """,
    "DeepForest": """
        categorical_features class_weight cv max_bins max_depth max_features max_layers
        max_leaf_nodes min_samples_leaf min_samples_split min_weight_fraction_leaf
        n_completely_random_forests n_estimators n_iter_no_change n_jobs n_random_forests
        random_state tol verbose
    """,
    "ExtraTrees": """
        bootstrap categorical_features ccp_alpha class_weight criterion max_bins max_depth
        max_features max_leaf_nodes max_samples min_impurity_decrease min_samples_leaf
        min_samples_split min_weight_fraction_leaf monotonic_cst n_estimators n_jobs
        oob_importances oob_score random_state verbose voting warm_start
    """,
    "GBDT": """
        categorical_features class_weight early_stopping huber_delta interaction_cst
        l1_regularization l2_regularization learning_rate loss max_depth max_features
        max_features_per_tree max_leaf_nodes min_child_weight min_samples_leaf min_split_gain
        monotonic_cst n_estimators n_iter_no_change n_jobs quantile random_state sampling_method
        scoring subsample tol tweedie_power validation_fraction verbose warm_start cv offset
    """,
    "HistGBDT": f"""
        {_HIST_PARAMETERS} class_weight huber_delta offset quantile scoring tweedie_power
    """,
    "HistGBDTRanker": f"{_HIST_PARAMETERS} ndcg_at offset",
    "HistGBDTSurvival": f"{_HIST_PARAMETERS} scoring",
    "ID3": """
        categorical_features class_weight discretization max_bins max_depth max_features
        min_samples_leaf min_samples_split random_state significance_level
    """,
    "Imported": "n_jobs",
    "IsolationForest": """
        bootstrap categorical_features contamination max_features max_samples n_estimators n_jobs
        random_state verbose warm_start
    """,
    "MultiGrainedScanner": """
        categorical_features cv input_shape max_bins max_depth max_features max_leaf_nodes
        max_patches min_samples_leaf min_samples_split min_weight_fraction_leaf
        n_completely_random_forests n_estimators n_jobs n_random_forests pool_size random_state
        stride target_type verbose window_sizes
    """,
    "OptimalTree": """
        categorical_features class_weight complexity_cost max_depth max_work min_samples_leaf
        min_weight_fraction_leaf n_jobs verbose
    """,
    "QuantileForest": """
        bootstrap calibrate categorical_features ccp_alpha criterion max_bins max_depth
        max_features max_leaf_nodes max_samples min_impurity_decrease min_samples_leaf
        min_samples_split min_weight_fraction_leaf n_estimators n_jobs oob_score quantile
        random_state verbose warm_start
    """,
    "RGF": """
        categorical_features class_weight correction_interval depth_penalty l2_regularization
        learning_rate loss max_total_leaves min_samples_leaf n_jobs n_searched_trees n_sweeps
        penalty search_l2_regularization verbose warm_start
    """,
    "RandomForest": """
        bootstrap categorical_features ccp_alpha class_weight criterion max_bins max_depth
        max_features max_leaf_nodes max_samples min_impurity_decrease min_samples_leaf
        min_samples_split min_weight_fraction_leaf monotonic_cst n_estimators n_jobs
        oob_importances oob_score random_state verbose voting warm_start
    """,
    "RandomSurvivalForest": """
        bootstrap categorical_features max_bins max_depth max_features max_leaf_nodes max_samples
        min_samples_leaf min_samples_split min_weight_fraction_leaf n_estimators n_jobs oob_score
        random_state verbose warm_start
    """,
}
_BAG_ATTRIBUTES = "_seed _bags _samples n_outputs_ max_features_ oob_score_ oob_prediction_"
_FOREST_ATTRIBUTES = f"""
    {_BAG_ATTRIBUTES} oob_decision_function_ oob_importances_ oob_importances_std_
"""
_BOOSTER_ATTRIBUTES = "_seed n_estimators_ train_score_ validation_score_"
_HIST_ATTRIBUTES = f"{_BOOSTER_ATTRIBUTES} _mix _n_lookups settings_ best_params_"
COMMON_ATTRIBUTES = {"_categorical", "n_features_in_", "feature_names_in_"}
#: For each family, the other attributes that a fit stores.
ATTRIBUTES = {
    "AdaBoost": "_seed _others estimator_ estimator_errors_",
    "C45": "",
    "C50": "support_ n_estimators_",
    "CART": "ccp_alpha_ cv_results_ n_outputs_ max_features_",
    "CatEncoder": "prior_",
    "DeepForest": "n_layers_ validation_score_",
    "ExtraTrees": _FOREST_ATTRIBUTES,
    "GBDT": f"{_BOOSTER_ATTRIBUTES} _unshifted_base",
    "HistGBDT": f"{_HIST_ATTRIBUTES} _unshifted_base quantiles_",
    "HistGBDTRanker": f"{_HIST_ATTRIBUTES} loss_",
    "HistGBDTSurvival": f"{_HIST_ATTRIBUTES} _baseline unique_times_",
    "ID3": "",
    "Imported": "_leaf_numbers library_",
    "IsolationForest": "_seed _subsamples max_samples_ offset_",
    "MultiGrainedScanner": "window_sizes_",
    "OptimalTree": "is_optimal_",
    "QuantileForest": _BAG_ATTRIBUTES,
    "RGF": "_n_wanted n_estimators_ n_leaves_",
    "RandomForest": _FOREST_ATTRIBUTES,
    "RandomSurvivalForest": f"{_BAG_ATTRIBUTES} unique_times_",
}
_TREES_KEYS = "type schema forest base link combine smoothing costs tree_weights n_classes lookups"
_FOREST_KEYS = """
    n_nodes first_output kind column threshold first_child n_children missing_child default_child
    n_keys key key_child weight impurity gain value
"""
_CALENDAR_KEYS = "kind column parts minute_step time_zone changes offsets"
_BEST_KEYS = "n_estimators learning_rate preset derived_features early_stopping"
_COLUMN_KEYS = "index type kind time_zone values residuals"
#: For each key that holds a dict or a list of dicts, the sets of keys that such a dict may have.
NESTED_KEYS = {
    "labels": ["classes"],
    "model": [
        _TREES_KEYS,
        f"{_TREES_KEYS} offset",
        f"{_TREES_KEYS} gain_details",
        f"{_TREES_KEYS} leaves",
        "type schema rule_sets",
        "type schema lookups",
        "type schema layers known step shares_of_gain",
        "type schema scans pool_size known is_held",
    ],
    "schema": ["n_columns names other_labels parses_text text_columns missing_columns columns"],
    "columns": [
        f"{_COLUMN_KEYS} is_from_text",
        f"{_COLUMN_KEYS} texts declared_order matches_loosely",
        f"{_COLUMN_KEYS} texts declared_order matches_loosely codes_unseen",
    ],
    "forest": [_FOREST_KEYS, f"{_FOREST_KEYS} n_rows needs_float64"],
    "offset": ["column mean"],
    "leaves": [
        "n_entries targets weights copies row_of_input rows left_out",
        "n_entries times ranks hazards",
    ],
    "lookups": [
        "parts keys means counts",
        _CALENDAR_KEYS,
        f"{_CALENDAR_KEYS} means",
        "kind column phrases weights squares padding unit score_names tested",
        "kind sources operator factor",
        "kind parts keys means counts",
        "kind projection keys statistics names",
        "kind column above at_most",
        "kind sources scalings coefficients means deviations score_names",
        "kind sources n_codes points means",
    ],
    "parts": ["column n_codes edges"],
    "rule_sets": ["rules priors default"],
    "rules": ["conditions label coverage errors vote"],
    "layers": ["groves held_out"],
    "groves": ["forest shares"],
    "known": ["columns prints"],
    "scans": ["window groves"],
    "window": ["shape n_channels size stride"],
    "cv_results_": ["ccp_alpha n_leaves mean_loss standard_error"],
    "_samples": [
        "first_tree n_rows n_distinct n_draws kept_rows order first_equal rates class_factors"
    ],
    "_baseline": [
        "kind slope center times hazards",
        "kind slope location scale shape initial_hazard",
    ],
    "_subsamples": [
        "seed start stop n_units n_samples bootstrap n_columns n_features sizes kept_rows"
    ],
    "best_params_": [_BEST_KEYS, f"{_BEST_KEYS} loss"],
    "preset": ["preset derived_features weight n_estimators learning_rate_factor"],
    "settings_": ["n_estimators learning_rate trees vector_leaves ordered"],
    "trees": [
        """
        grow_policy max_depth max_leaf_nodes min_samples_leaf l2_regularization max_features
        min_child_weight
        """
    ],
}
#: For each form of a packed array, an array that takes it, and its other keys.
PACKED_FORMS = {
    "repeated": (np.zeros(50), {"item", "count"}),
    "narrow": (np.arange(50.0), {"items", "dtype"}),
    "bytes": (np.arange(300), {"items", "large", "dtype"}),
    "halves": (np.arange(50) / 2, {"items"}),
    "table": (np.arange(50) % 3 / 7, {"items", "codes"}),
}
#: A class is given those of these that it has. They make it quick, and fill every optional key.
OPTIONS = {
    "n_estimators": 3,
    "max_depth": 2,
    "max_layers": 1,
    "max_total_leaves": 8,
    "window_sizes": [2],
    "bootstrap": True,
    "oob_score": True,
    "oob_importances": True,
    "categorical_method": "ordered",
    "random_state": 0,
}
VARIANTS = {"C50": [{}, {"rules": True}], "CART": [{"ccp_alpha": "cv"}]}
#: These models of the zoo store the keys that need a special table or loss.
FROM_ZOO = {
    "GBDT": ["gbdt-gamma"],
    "HistGBDT": ["hist-derived", "hist-offset", "hist-labels", "hist-quantiles"],
    "HistGBDTSurvival": ["aft"],
}
TARGETS = {
    "HistGBDTRanker": "grades",
    "HistGBDTSurvival": "outcomes",
    "RandomSurvivalForest": "outcomes",
}

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")


def name_family(class_name):
    return re.sub("Classifier|Regressor", "", class_name)


@functools.cache
def fit_states(family):
    """Return the fitted state of each class and variant of a family."""
    if family == "Imported":
        paths = Path(__file__).parents[1].glob("stored/format2/imported/*.treelearn")
        return [tl.load(path).__getstate__() for path in paths]
    X, signal = zoo.make_table(200)
    y = zoo.make_targets(signal)[TARGETS[family]] if family in TARGETS else signal
    states = [zoo.fitted(name).__getstate__() for name in FROM_ZOO.get(family, ())]
    for name, cls in values.list_classes().items():
        for variant in VARIANTS.get(family, [{}]) if name_family(name) == family else ():
            model = cls()
            options = {key: OPTIONS[key] for key in OPTIONS.keys() & model.get_params().keys()}
            model.set_params(**options, **variant)
            table = X if hasattr(model, "predict") else X[["size", "shop", "visits"]]
            zoo.fit(model, table, y > 2 if is_classifier(model) else y)
            states.append(model.__getstate__())
    return states


def list_dicts(value, key=None):
    """Yield every dict within a value, with the key under which it stands, but no packed array."""
    if isinstance(value, dict) and "form" not in value:
        yield key, value
        for inner_key, each in value.items():
            yield from list_dicts(each, inner_key)
    elif isinstance(value, list):
        for each in value:
            yield from list_dicts(each, key)


def list_all_dicts():
    return [pair for family in ATTRIBUTES for pair in list_dicts(fit_states(family))]


@pytest.mark.parametrize("family", sorted(set(map(name_family, values.list_classes()))))
def test_a_family_stores_exactly_its_attributes(family):
    states = fit_states(family)
    assert all(list(state) == ["version", "attributes", "model", "labels"] for state in states)
    assert {state["version"] for state in states} == {2}
    expected = COMMON_ATTRIBUTES | {*PARAMETERS[family].split(), *ATTRIBUTES[family].split()}
    expected -= {"_categorical"} if family == "Imported" else set()
    assert {key for state in states for key in state["attributes"]} == expected


def test_the_nested_dicts_have_exactly_their_keys():
    found = {
        (key, frozenset(each)) for key, each in list_all_dicts() if key not in (None, "attributes")
    }
    assert found == {
        (key, frozenset(each.split())) for key, options in NESTED_KEYS.items() for each in options
    }


@pytest.mark.parametrize("form", PACKED_FORMS)
def test_a_packed_array_has_exactly_its_keys(form):
    array, keys = PACKED_FORMS[form]
    packed = pack(array)
    assert (packed.pop("form"), packed.keys()) == (form, keys)


def test_every_private_key_is_mapped_to_an_attribute():
    keys = COMMON_ATTRIBUTES.union(*map(str.split, ATTRIBUTES.values()), {"_passes_arrays"})
    assert {key for key in keys if key.startswith("_")} == _base.ATTRIBUTE_OF_KEY.keys()


def test_a_renamed_attribute_keeps_its_stored_key(monkeypatch, tmp_path):
    model = tl.GBDTRegressor(1, random_state=7).fit([[0], [1]], [0, 1])
    vars(model)["_renamed"] = vars(model).pop(_base.ATTRIBUTE_OF_KEY["_seed"])
    monkeypatch.setitem(_base.ATTRIBUTE_OF_KEY, "_seed", "_renamed")
    attributes = model.__getstate__()["attributes"]
    assert (attributes["_seed"], "_renamed" in attributes) == (7, False)
    tl.save(model, tmp_path / "model")
    assert vars(tl.load(tmp_path / "model")).keys() == vars(model).keys()


def test_a_schema_of_format_1_reads_as_it_did():
    X = pd.DataFrame({"town": ["Oslo", "Lima"], "dose": pd.Categorical([0.1, 0.2]), "n": [1, 2]})
    state = tl.CARTRegressor().fit(X, [0, 1]).__getstate__()["model"]["schema"]
    new_keys = ("other_labels", "parses_text", "text_columns", "matches_loosely", "is_from_text")
    for each in (state, *state["columns"]):
        for key in new_keys:
            each.pop(key, None)
    schema = Schema.from_state(Schema.from_state(state).to_state())
    assert np.isnan([schema.read_cell(0, "OSLO"), schema.read_cell(1, np.float32(0.1))]).all()
    for index in (1, 2):
        with pytest.raises(ValueError, match="now holds text"):
            schema.read_cell(index, "1")


def test_the_specification_names_every_key_tag_and_literal():
    names = {"estimator", "array", "form", '"ordinal"', *values._DECODERS, *NodeKind.__members__}
    literals = [*PRESETS, *DERIVERS, *PARTS, *RECURRING_DAYS, *OPERATORS]
    names |= {f'"{each}"' for each in literals}
    for form, (_, keys) in PACKED_FORMS.items():
        names |= {f'"{form}"', *keys}
    for key, each in list_all_dicts():
        names |= each.keys()
        if key in ("model", "columns", "lookups", "_baseline"):
            literals = [value for name, value in each.items() if name != "time_zone"]
            names |= {f'"{value}"' for value in literals if isinstance(value, str)}
    assert names - set(re.findall("``(.+?)``", SPECIFICATION.read_text())) == set()

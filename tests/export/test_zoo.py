"""The models that exports are tested on have the features that make them hard."""

import pytest
import zoo

import treelearn as tl
from treelearn._model.features.derived import list_derived
from treelearn._model.forest import ALL_CHILDREN, STAY, NodeKind
from treelearn._model.predict.patterns import find_patterns


def test_every_kind_of_node_and_model_occurs():
    def forest(name):
        return zoo.fitted(name)._model.forest

    assert (forest("id3-binned").kind == NodeKind.CUTS).any()
    assert (forest("id3").default_child == STAY).any()
    assert (forest("c45").missing_child == ALL_CHILDREN).sum() > 5
    assert forest("c45").n_children.max() > 5
    assert (forest("c50-soft").kind == NodeKind.SOFT).any()
    assert zoo.fitted("c50-trials").n_estimators_ == zoo.fitted("rules-trials").n_estimators_ == 3
    assert zoo.fitted("hist-vectors").settings_["vector_leaves"]
    assert ["day", "visits"] in zoo.fitted("hist").settings_["ordered"]
    assert find_patterns(forest("hist")).is_oblivious.any()


@zoo.each_model(["hist-derived", "hist-derived-three"])
def test_every_kind_of_derived_column_is_tested(model):
    trees = model._model
    kinds = [each.kind for each, _ in list_derived(trees.derived)]
    tested = trees.forest.column - trees.schema.n_columns
    expected = {"lookup", "calendar", "day_means", "words", "arithmetic", "linear"}
    assert {kinds[at] for at in tested[tested >= 0]} == expected


@pytest.mark.parametrize("export", [tl.export_sql, tl.export_onnx])
@zoo.each_model(sorted(set(zoo.NAMES) - set(zoo.FLAT)))
def test_what_cannot_be_exported_is_refused(model, export):
    with pytest.raises(ValueError, match="not a sum of trees"):
        export(model)

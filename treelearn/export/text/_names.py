"""Show a model under the names that the user gives to its columns and classes."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, replace
from typing import Any, Self

from treelearn._data.errors import InputError, show
from treelearn._data.schema import Schema
from treelearn._model.fitted import Fitted
from treelearn._model.links import MULTI_LABEL


@dataclass(frozen=True, slots=True)
class Named(Fitted):
    """A fitted estimator whose `schema` and `classes` have the user's names, if any were given."""

    feature_names: tuple[str, ...] | None = None
    #: These are the names of the classes of each output.
    class_names: list[list[str]] | None = None
    #: A multi-label booster has a name for each label, in place of those.
    label_names: list[str] | None = None

    @classmethod
    def read(cls, model: Any, feature_names: Any = None, class_names: Any = None) -> Self:
        """Return the view of what the user passed as a model, after checking the names."""
        fitted = Fitted.of(model)
        named = cls(fitted.estimator, fitted.model, fitted.labels)
        if feature_names is not None:
            n_columns = fitted.estimator.n_features_in_
            names = _read_list(feature_names, "feature_names", n_columns, "columns")
            named = replace(named, feature_names=tuple(map(str, names)))
        if class_names is None:
            return named
        if not fitted.classes:
            raise InputError(f"class_names was given, but a {fitted.name} has no classes.")
        if named.is_multi_label:
            names = _read_list(class_names, "class_names", len(fitted.classes), "labels")
            return replace(named, label_names=list(map(str, names)))
        return replace(named, class_names=_read_class_names(class_names, fitted.classes))

    @property
    def is_multi_label(self) -> bool:
        return getattr(self.model, "link", None) is MULTI_LABEL

    @property
    def schema(self) -> Schema:
        schema = self.model.schema
        return schema if self.feature_names is None else replace(schema, names=self.feature_names)

    @property
    def classes(self) -> list[list[Any]]:
        return self.class_names or super(Named, self).classes

    def column_name(self, index: int) -> str:
        names = self.feature_names
        return names[index] if names else super(Named, self).column_name(index)

    def output_name(self, index: int) -> str:
        """Return the name of one of several outputs or labels."""
        if self.label_names:
            return self.label_names[index]
        return f"{'label' if self.is_multi_label else 'output'} {index}"

    def learner(self, index: int) -> Self:
        """Return one of the `learners` under the same names. It may lack some of the classes."""
        inner = self.read(self.learners[index], self.feature_names)
        if not self.class_names:
            return inner
        name_of = dict(zip(super(Named, self).classes[0], self.class_names[0], strict=True))
        return replace(inner, class_names=[[name_of.get(each, each) for each in inner.classes[0]]])


def _read_class_names(given: Any, classes: list[list[Any]]) -> list[list[str]]:
    """Return the names for each output. With several outputs, the user gives a list for each."""
    lists, parameters = [given], ["class_names"]
    if len(classes) > 1:
        lists = _read_list(given, "class_names", len(classes), "outputs", "list of names")
        parameters = [f"class_names[{at}]" for at in range(len(classes))]
    return [
        list(map(str, _read_list(names, parameter, len(own), f"classes, {show(own)}")))
        for names, parameter, own in zip(lists, parameters, classes, strict=True)
    ]


def _read_list(given: Any, parameter: str, n_due: int, what: str, item: str = "name") -> list[Any]:
    """Return an ordered collection as a list, which must have an item for each of `what`."""
    is_collection = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    if not is_collection or isinstance(given, Mapping | Set) or getattr(given, "ndim", 1) == 0:
        found = show(given)
    elif len(items := list(given)) != n_due:
        found = f"a list of {len(items):,}"
    else:
        return items
    raise InputError(
        f"{parameter} must be a list with one {item} for each of the model's {n_due:,} {what}, "
        f"in their order. Got {found} instead."
    )

"""Turn HistGBDT's parameters into growers and a number of rounds, tuning what is left to it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from treelearn import _settings
from treelearn._data.parameters import Constraint, Integer, OneOf
from treelearn._data.training import TrainingData
from treelearn._model.features.lookups import Floats
from treelearn._model.forest import Forest
from treelearn._model.links import SOFTMAX
from treelearn._model.model import Model
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.boosting.loop import Grower, Plan
from treelearn._train.boosting.presets import PILOT, TreeParams, choose_shapes
from treelearn._train.boosting.tuning import Probe, Prober
from treelearn._train.boosting.vector_leaves import VectorGrower
from treelearn._train.features.ordered_statistics import Derived, rederive
from treelearn._train.features.selection import choose_ordered, derive_statistics
from treelearn._train.hist.bins import BinnedTable, bin_table
from treelearn._train.hist.grower import HistGrower
from treelearn._train.hist.settings import HistSettings
from treelearn._train.losses.losses import Loss, ScoredRows
from treelearn.ensemble._boosting import Booster

_MAY_BE_AUTO = (
    "n_estimators",
    "learning_rate",
    "max_leaf_nodes",
    "max_depth",
    "min_samples_leaf",
    "min_child_weight",
    "l2_regularization",
    "max_features",
    "n_iter_no_change",
)
PLAIN_ROUNDS, PLAIN_RATE = 100, 0.1
MIN_TUNED_ROWS, _TUNED_PATIENCE = 100, 100
_PROBE_RATE, _MAX_PROBE_ROUNDS = 0.2, 400
# In a small table the time goes to bins, not to rows, so a probe has fewer.
_ROWS_PER_PROBE_BIN, _MIN_PROBE_BINS = 40, 31
_SLOWEST_RATE, MAX_TUNED_ROUNDS = 0.025, 1000
# The final fit has all the rows and smaller steps, so it can go this much further than a probe.
_STRETCH = 1.25
# Deep trees are probed on a table of so many rows, where the usual ones needed so many rounds.
_MIN_DEEP_ROWS, _MIN_DEEP_ROUNDS = 5000, 100
_MAX_SMOOTH_ROWS = 5000
# The noise in split scores is this over the root of the number of rows, up to a limit.
_NOISE, _MAX_NOISE = 30, 1.5
_MIN_VECTOR_CLASSES = 3
_PILOT_ROUNDS, _PILOT_RATE, _PILOT_BINS = 20, 0.25, 63


@dataclass(frozen=True, slots=True)
class _Workshop:
    """Makes growers for one table with its derived columns."""

    booster: "HistBooster"
    data: TrainingData
    derived: Derived
    unused: Sequence[int]
    loss: Loss
    thread_pool: ThreadPool
    noise: float = 0.0
    has_vectors: bool = False

    def read(self, shape: TreeParams, rate: float) -> HistSettings:
        settings = self.booster._read_settings(
            shape, rate, self.data, self.loss, self.derived.lookups, self.unused
        )
        min_gain = self.booster.min_split_gain
        return replace(settings, shape=shape.grow_policy, min_gain=min_gain, noise=self.noise)

    def with_extras(self) -> Self:
        noise = min(_NOISE / math.sqrt(self.data.table.n_rows), _MAX_NOISE)
        has_vectors = self.loss.link is SOFTMAX and len(self.loss.base) >= _MIN_VECTOR_CLASSES
        return replace(self, noise=noise, has_vectors=has_vectors)

    def bin(self, shape: TreeParams, max_bins: int) -> BinnedTable:
        unused = [column for column in self.unused if column < self.data.schema.n_columns]
        size = self.read(shape, 1).min_category_size
        return bin_table(self.derived.widen(self.data), max_bins, size, self.thread_pool, unused)

    def equip(self, table: BinnedTable, shapes: Sequence[TreeParams], rate: float) -> list[Grower]:
        data, growers = self.derived.widen(self.data), dict[TreeParams, Grower]()
        for shape in dict.fromkeys(shapes):
            settings = self.read(shape, rate)
            growers[shape] = grower = HistGrower(table, data, settings, self.loss, self.thread_pool)
            if self.has_vectors:
                growers[shape] = VectorGrower(grower, settings, table.n_rows)
        return [growers[shape] for shape in shapes]


class HistBooster(Booster):
    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **Booster._constraints,
        **{name: Booster._constraints[name] | OneOf("auto") for name in _MAY_BE_AUTO},
        "grow_policy": OneOf("auto", "leafwise", "depthwise", "oblivious"),
        "max_bins": Integer(2, 65_535),
        "categorical_method": OneOf("auto", "partition", "ordered"),
    }
    learning_rate: Any
    grow_policy: str
    max_bins: int
    categorical_method: str
    settings_: dict[str, Any]
    #: For a warm start: the mix of shapes that was tuned, and how many lookups new trees use.
    _mix: str | None
    _n_lookups: int

    def _plan(
        self,
        data: TrainingData,
        loss: Loss,
        earlier: Model | None,
        validates: bool,
        thread_pool: ThreadPool,
    ) -> Plan:
        shop = self._open_workshop(data, loss, earlier, thread_pool)
        tunes = not earlier and self.n_estimators == "auto" and data.table.n_rows >= MIN_TUNED_ROWS
        if earlier:
            rate, n_rounds = self.settings_["learning_rate"], self.n_estimators_
        else:
            self._mix, rate, n_rounds = "usual" if tunes else None, PLAIN_RATE, PLAIN_ROUNDS
        if self._mix and self.grow_policy == "auto":
            shop = shop.with_extras()
        if earlier:
            shop = replace(shop, has_vectors=self.settings_["vector_leaves"])
        rate = rate if self.learning_rate == "auto" else self.learning_rate
        n_rounds = n_rounds if self.n_estimators == "auto" else self.n_estimators
        shape = self._list_shapes(self._mix, shop)[-1]
        table = shop.bin(shape, self.max_bins)
        if tunes:
            n_bins = max(data.table.n_rows // _ROWS_PER_PROBE_BIN, _MIN_PROBE_BINS)
            coarse = shop.bin(shape, n_bins) if n_bins < self.max_bins else table
            self._mix, rate, n_rounds = self._tune(shop, coarse)
            # Validation rows may ask for more rounds than the training rows did.
            n_rounds *= 2 if validates and self.early_stopping else 1
        shapes, names = self._list_shapes(self._mix, shop), data.schema.names
        ordered = [
            [names[column] if names else column for column in lookup.categories.columns]
            for lookup in shop.derived.lookups[len(shop.derived.lookups) - self._n_lookups :]
        ]
        self._show_settings(shapes, rate, n_rounds, shop.has_vectors, ordered)
        plan = Plan(
            growers=shop.equip(table, shapes, rate),
            n_rounds=n_rounds,
            derived=shop.derived,
            n_values=len(loss.base) if shop.has_vectors else 1,
        )
        return replace(plan, patience=_TUNED_PATIENCE) if self._mix else plan

    def _show_settings(
        self,
        shapes: list[TreeParams],
        rate: float,
        n_rounds: int,
        has_vectors: bool,
        ordered: list[Any],
    ) -> None:
        self.settings_ = {
            "n_estimators": n_rounds,
            "learning_rate": rate,
            "trees": [asdict(shape) for shape in shapes],
            "vector_leaves": has_vectors,
            "ordered": ordered,
        }

    def _list_shapes(self, mix: str | None, shop: _Workshop) -> list[TreeParams]:
        return choose_shapes(mix, vars(self), shop.data, shop.loss)

    def _tune(self, shop: _Workshop, table: BinnedTable) -> tuple[str, float, int]:
        """Probe at a high rate. Rounds times rate stays about the same at a lower one."""
        is_free = self.learning_rate == "auto"
        rate = _PROBE_RATE if is_free else self.learning_rate
        max_rounds = _MAX_PROBE_ROUNDS if is_free else 2 * MAX_TUNED_ROUNDS
        prober = Prober(
            shop.data, shop.loss, self._make_sampler(), self._seed, shop.thread_pool
        ).tamed()

        def probe(mix: str, rival: Probe | None = None) -> Probe:
            growers = shop.equip(table, self._list_shapes(mix, shop), rate)
            label = f"Trying {mix} trees" if self.verbose else None
            return prober.run(growers, max_rounds, label, rival)

        probes = {"usual": probe("usual")}
        if table.n_rows < _MAX_SMOOTH_ROWS and self.grow_policy == "auto":
            probes["smooth"] = probe("smooth")
        if table.n_rows >= _MIN_DEEP_ROWS and probes["usual"].n_rounds >= _MIN_DEEP_ROUNDS:
            probes["deep"] = probe("deep", probes["usual"])
        mix = min(probes, key=lambda name: probes[name].loss)
        n_rounds = max(probes[mix].n_rounds, 1)
        if not is_free:
            return mix, rate, math.ceil(_STRETCH * n_rounds)
        reach = _STRETCH * rate * n_rounds
        n_rounds = min(math.ceil(reach / _SLOWEST_RATE), MAX_TUNED_ROUNDS)
        return mix, round(reach / n_rounds, 4), n_rounds

    def _open_workshop(
        self, data: TrainingData, loss: Loss, earlier: Model | None, thread_pool: ThreadPool
    ) -> _Workshop:
        method = self.categorical_method
        ordered = choose_ordered(method, data, len(loss.base))
        unused = ordered if method == "ordered" else []
        if earlier:
            derived, n_retired = rederive(data, earlier.derived, self._n_lookups, self._seed)
            first = data.schema.n_columns
            singles = [each.categories.columns for each in derived.lookups]
            unused = [
                *(each for each in unused if [each] in singles),
                *range(first, first + n_retired),
            ]
            return _Workshop(self, data, derived, unused, loss, thread_pool)
        may_combine = np.full(data.schema.n_columns, self.interaction_cst is None)
        directions = _settings.read_directions(self.monotonic_cst, data.schema)
        may_combine &= directions is None or directions == 0
        pilot = partial(self._fly_pilot, unused, loss, thread_pool)
        derived = derive_statistics(data, ordered, may_combine, pilot, self._seed)
        self._n_lookups = len(derived.lookups)
        return _Workshop(self, data, derived, unused, loss, thread_pool)

    def _fly_pilot(
        self,
        unused: Sequence[int],
        loss: Loss,
        thread_pool: ThreadPool,
        data: TrainingData,
        derived: Derived,
    ) -> tuple[ScoredRows, Floats]:
        shop = _Workshop(self, data, derived, unused, loss, thread_pool)
        shape = replace(PILOT, l2_regularization=loss.hessian_unit, min_child_weight=0)
        table = shop.bin(shape, _PILOT_BINS)
        (grower,) = shop.equip(table, [shape], _PILOT_RATE)
        rows, trees = ScoredRows.at_base(data, loss, thread_pool), []
        rows.update()
        for number in range(_PILOT_ROUNDS):
            trees.append(grower.grow(rows, None, number))
            rows.update()
        return rows, Forest.concatenate(trees).gain_fractions(len(table.common))

"""Report the rounds or trees of a fit to scikit-learn's callbacks, which exist from version 1.9.

A fit is one task named "fit", with a subtask for each *step*, which is a round or a tree.
"""

import inspect
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from sklearn import get_config

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:
    CallbackSupportMixin, with_callbacks = object, None

Step = TypeVar("Step")


@dataclass(frozen=True, slots=True)
class FitReporter:
    """Tells the callbacks about the steps of one fit."""

    estimator: Any
    #: This is the callback context of the fit, or None if scikit-learn has no callbacks.
    context: Any
    #: These are the keyword arguments of the hooks at the beginning and at the end of a task.
    at_begin: dict[str, Any]
    at_end: dict[str, Any]

    def follow(
        self,
        name: str,
        store: Callable[[Any, Any], None],
        steps: Iterator[Step],
        n_steps: int,
        summarize: Callable[[list[Step]], Any] = list,
        is_finished: Callable[[], bool] = lambda: False,
    ) -> Iterator[Step]:
        """Yield up to `n_steps` steps, or fewer once a callback asks to stop or `is_finished`.

        For a callback that asks for the fitted estimator, `store` is given a copy of the estimator
        to fill in, and what `summarize` makes of the steps so far.
        """
        if self.context is None:
            yield from steps
            return
        done, wants_estimator = list[Step](), False

        def list_attributes() -> dict[str, Any]:
            nonlocal wants_estimator
            wants_estimator, snapshot = True, object.__new__(type(self.estimator))
            vars(snapshot).update(vars(self.estimator))
            store(snapshot, summarize(done))
            return vars(snapshot)

        # Only now is the number of steps known, because a booster may have tuned it.
        self.context.max_subtasks = n_steps
        self.context.call_on_fit_task_begin(**self.at_begin)
        for _ in range(n_steps):
            task = self.context.subcontext(name).call_on_fit_task_begin(**self.at_begin)
            if (step := next(steps, None)) is not None:
                done.append(step)
                yield step
            must_stop = task.call_on_fit_task_end(
                **self.at_end, reconstruction_attributes=list_attributes
            )
            if must_stop or step is None or is_finished():
                if isinstance(steps, Generator):
                    steps.close()
                return
            if not wants_estimator:
                # A hook asks for the same arguments every time, so nothing needs these steps.
                done.clear()
        # The end of the steps closes their progress bar and their jobs.
        yield from steps


class CallbackMixin(CallbackSupportMixin):
    """Gives an ensemble ``set_callbacks``, if scikit-learn is recent enough to have it."""

    @contextmanager
    def _reporting(self, X: Any, y: Any, **metadata: Any) -> Iterator[FitReporter]:
        """Set up the callbacks for a fit, and tear them down however it ends.

        This goes inside `_fitting`. Hooks pass their metadata on to scorers, so they get only
        those arguments of ``fit`` that ``score`` takes too.
        """
        taken = inspect.signature(self.score).parameters
        metadata = {
            key: each for key, each in metadata.items() if key in taken and each is not None
        }
        at_begin, at_end = (
            {"estimator": self, "X": X, "y": y, "metadata": self._select_metadata(metadata, hook)}
            for hook in ("on_fit_task_begin", "on_fit_task_end")
        )
        if with_callbacks is None:
            yield FitReporter(self, None, at_begin, at_end)
            return
        try:
            context = self._init_callback_context()
            yield FitReporter(self, context, at_begin, at_end)
            context.call_on_fit_task_end(**at_end, reconstruction_attributes={})
        finally:
            # The decorator's only effect is to tear the callbacks down after the call.
            with_callbacks(lambda estimator: None)(self)

    def _select_metadata(self, metadata: dict[str, Any], hook: str) -> dict[str, Any]:
        """Return the metadata that may be passed to a hook of the callbacks.

        From version 1.10 on, scikit-learn routes it, and refuses any that no callback requests.
        """
        if not (callbacks := getattr(self, "_skl_callbacks", None)):
            return {}
        if get_config()["enable_metadata_routing"] and hasattr(callbacks, "get_metadata_routing"):
            requested = callbacks.get_metadata_routing().consumes(hook, metadata)
            return {key: metadata[key] for key in requested}
        return metadata

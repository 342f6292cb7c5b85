"""Report the rounds or trees of a fit to scikit-learn's callbacks, which exist from version 1.9.

A fit is one task named "fit", with a subtask for each *step*, which is a round or a tree.
"""

import inspect
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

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
    #: These are the keyword arguments that every hook is called with.
    arguments: dict[str, Any]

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
        self.context.call_on_fit_task_begin(**self.arguments)
        for _ in range(n_steps):
            task = self.context.subcontext(name).call_on_fit_task_begin(**self.arguments)
            if (step := next(steps, None)) is not None:
                done.append(step)
                yield step
            must_stop = task.call_on_fit_task_end(
                **self.arguments, reconstruction_attributes=list_attributes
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
        arguments = {"estimator": self, "X": X, "y": y, "metadata": metadata}
        if with_callbacks is None:
            yield FitReporter(self, None, arguments)
            return
        try:
            context = self._init_callback_context()
            yield FitReporter(self, context, arguments)
            context.call_on_fit_task_end(**arguments, reconstruction_attributes={})
        finally:
            # The decorator's only effect is to tear the callbacks down after the call.
            with_callbacks(lambda estimator: None)(self)

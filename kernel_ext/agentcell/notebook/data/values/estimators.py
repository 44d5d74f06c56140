"""The estimators of scikit-learn, and those of other libraries that build on them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook.data.reprs import bounded_repr, cell
from agentcell.notebook.data.source import Source
from agentcell.notebook.data.text import fitting, listing

_MAX_WEIGHTS = 30
_MAX_CLASSES = 5


class Estimator(Source):
    """An estimator, a pipeline or a search: its settings, and what it has learned."""

    CLASSES = ("sklearn.base.BaseEstimator",)

    def describe(self) -> Iterator[str]:
        model = self.value
        yield " ".join(bounded_repr(model, 1500).split())
        if "best_params_" in vars(model):
            score = f"{model.best_score_:.6g}" if "best_score_" in vars(model) else "unknown"
            yield f"Best of its search: {cell(model.best_params_, 500)}, with a mean score of {score}"
            if (model := getattr(model, "best_estimator_", None)) is None:
                return
        if (inputs := getattr(model, "feature_names_in_", None)) is not None:
            yield f"Inputs: {listing([cell(name, 60) for name in inputs], 800)}"
        while is_a(model, "sklearn.pipeline.Pipeline"):
            inputs = _outputs_of(model[:-1], inputs) if len(model) > 1 else inputs
            model = model[-1]
        yield from _learned(model, inputs)


def _outputs_of(steps: Any, inputs: Any) -> Any:
    """The names of what a pipeline's last step gets, which are not those of the pipeline's inputs."""
    with suppress(Exception):  # Not every transformer can name them.
        return steps.get_feature_names_out(inputs)
    return None


def _learned(model: Any, inputs: Any) -> Iterator[str]:
    attributes = vars(model) if hasattr(model, "__dict__") else {}
    learned = {name: value for name, value in attributes.items() if name[-1] == "_" and name[0] != "_"}
    is_fitted = getattr(model, "__sklearn_is_fitted__", lambda: bool(learned))()
    if not is_fitted:
        yield "It is not fitted."
        return
    for name in ("coef_", "feature_importances_"):
        with suppress(Exception):  # A property raises where the model's settings rule it out.
            yield from list(_weights(name, getattr(model, name), inputs))
            learned.pop(name, None)
    learned.pop("feature_names_in_", None)
    facts = [f"{name}={cell(value, 120)}" for name, value in learned.items()]
    yield f"Fitted attributes of {type(model).__name__}: {listing(facts, 1500)}"


def _weights(name: str, weights: Any, inputs: Any) -> Iterator[str]:
    rows = weights.reshape(-1, weights.shape[-1])
    has_names = inputs is not None and len(inputs) == rows.shape[1]
    for number, row in enumerate(rows[:_MAX_CLASSES]):
        largest = (-abs(row)).argsort(kind="stable")[:_MAX_WEIGHTS]
        pairs = [f"{cell(inputs[at], 60) if has_names else f'x{at}'} {row[at]:.6g}" for at in largest]
        pairs = fitting(pairs, 4000 // min(len(rows), _MAX_CLASSES), gap=2)
        label = f"{name}[{number}] of {len(rows)}" if len(rows) > 1 else name
        yield f"{label}, the largest {len(pairs)} of {len(row):,}: {', '.join(pairs)}"

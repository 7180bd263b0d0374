"""One measure's outcomes on one study: their .predict file, and what the console says of them."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .files import write_json
from .outcome import Outcome, Status
from .tasks import Study


@dataclass(eq=False)
class Run:
    name: str
    study: Study
    code: Any = None  # all that a value depends on besides the model and the data. None if it must not be cached
    budget: float = math.inf  # for all models together
    arguments: Mapping[str, Any] = field(default_factory=dict)
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    seconds: float = 0.0
    fate: Outcome | None = None  # of the remaining models, if there is no point in trying them

    @property
    def complete(self) -> bool:
        done = {model for model, outcome in self.outcomes.items() if outcome.status is Status.DONE}
        return set(self.study.rows) <= done | set(self.study.left_out)

    @property
    def is_scorable(self) -> bool:
        """On a task, a model that ran out of time makes the score 0."""
        ended = sum(outcome.status in (Status.DONE, Status.EXCEEDED) for outcome in self.outcomes.values())
        return ended == len(self.study.rows) if self.study.loader.is_task else self.complete and ended > 0

    @property
    def variants(self) -> list[str]:
        """The keys, if the measure returns a dict."""
        value = next((outcome.value for outcome in self.outcomes.values() if outcome.value is not None), None)
        return list(value) if isinstance(value, dict) else []

    @property
    def skipped(self) -> str:
        """The reason, if the measure is not defined for one of the models."""
        return self.fate.message if self.fate and self.fate.status is Status.SKIPPED else ""

    def lacks(self, model: str) -> bool:
        return model not in self.outcomes and model not in self.study.left_out

    def add(self, model: str, outcome: Outcome) -> None:
        """A value whose keys are not those of the others is a failure."""
        first = next((other for other in self.outcomes.values() if other.value is not None), outcome)
        if outcome.value is not None and _keys(outcome) != _keys(first):
            message = (
                f"complexity returned {_keys(outcome)}, and for another model {_keys(first)}. Return the same keys."
            )
            outcome = Outcome(Status.FAILED, seconds=outcome.seconds, device=outcome.device, message=message)
        self.outcomes[model], self.seconds = outcome, self.seconds + outcome.seconds

    def predictions(self, variant: str | None = None) -> dict[str, float | str]:
        """As the .predict file has them: a model that failed is absent."""
        found: dict[str, float | str] = {}
        for model in (own for own in self.study.rows if own in self.outcomes and own not in self.study.left_out):
            outcome = self.outcomes[model]
            value = outcome.value.get(variant) if isinstance(outcome.value, dict) else outcome.value  # type: ignore[arg-type]
            if value is not None or outcome.status is Status.EXCEEDED:
                found[model] = "EXCEEDED" if value is None else value
        return found

    def write(self, folder: Path, variant: str | None = None) -> None:
        path = folder / f"{self.study.name}.predict"
        if self.variants and variant is None:  # the file has room for one number per model
            path.unlink(missing_ok=True)
        else:
            write_json(path, self.predictions(variant))


def _keys(outcome: Outcome) -> str:
    return f"the keys {sorted(outcome.value)}" if isinstance(outcome.value, dict) else "one number"


def unchosen_variants(keys: Sequence[str]) -> str:
    listing = ", ".join(keys[:8]) + ", ..." * (len(keys) > 8)
    return f"it returns several values ({listing}), and the platform takes one. Choose with `pgdl pack --select KEY`."


_NAMES_SHOWN = 8
_LABELS = {
    Status.DONE: "warning",
    Status.EXCEEDED: "EXCEEDED",
    Status.NOT_TRIED: "not tried",
    Status.SKIPPED: "skipped",
}


def describe_run(run: Run) -> str:
    """One line of counts, then each distinct cause once, with its models and the submission's traceback."""
    done = [outcome for outcome in run.outcomes.values() if outcome.status is Status.DONE]
    devices = "; ".join(sorted({outcome.device for outcome in run.outcomes.values() if outcome.device}))
    cached = sum(outcome.cached for outcome in done)
    lines = [
        f"{run.name} on {run.study.name}: {len(done)} of {len(run.study.rows)} models ({cached} cached), "
        f"{run.seconds:.1f} s" + (f" on {devices}" if devices else "")
    ]
    groups: dict[tuple[Status, str], list[tuple[str, Outcome]]] = defaultdict(list)
    for model in run.study.rows:
        if (outcome := run.outcomes.get(model)) and outcome.message:
            groups[outcome.status, outcome.cause].append((model, outcome))
    for (status, _), members in groups.items():
        label = _LABELS.get(status, "failed")
        count = f" ({len(members)} models)" * (len(members) > 1)
        lines.append(f"  {_some([model for model, _ in members])}{count}: {label}: {members[0][1].message}")
        if trace := members[0][1].traceback:
            lines.append(textwrap.indent(trace.rstrip(), "    "))
    if any(status is Status.EXCEEDED for status, _ in groups):
        lines.append("  A task with an EXCEEDED model scores 0. To allow more time, raise --budget or --timeout.")
    elif run.seconds > run.budget:
        lines.append(
            f"  warning: these models took more than the budget of {run.budget:g} s; the platform would give 0."
        )
    return "\n".join(lines)


def _some(models: Sequence[str]) -> str:
    more = len(models) - _NAMES_SHOWN
    return ", ".join(models[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")

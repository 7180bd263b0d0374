"""What the console says about a run."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Sequence

from .outcome import Outcome, Status
from .results import Run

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

"""Which of a sheet's rows count as runs, and a note for each kind that does not."""

from collections.abc import Collection

from pgdl.tables.choices import Choices
from pgdl.tables.columns import matching
from pgdl.tables.conditions import Condition
from pgdl.tables.sheet import Sheet
from pgdl.tables.summaries import summary_rows
from pgdl.tables.trackers import UNFINISHED_STATES
from pgdl_scoring.files import list_names


class Selection:
    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self.kept = sheet, list(range(len(sheet.lines)))
        self.notes: list[str] = []
        self.leave_out(summary_rows(sheet), "as summing up others")

    def choose(self, choices: Choices) -> "Selection":
        """A condition on the runs' state takes the place of the rule that they must have finished."""
        conditions = [Condition.read(text, self.sheet, choices) for text in choices.where]
        for name in matching(self.sheet.columns, "state"):
            if all(condition.column != name for condition in conditions):
                cells = self.sheet.columns[name]
                unfinished = {run for run in self.kept if cells[run].lower() in UNFINISHED_STATES}
                states = list_names({cells[run] for run in unfinished})
                self.leave_out(unfinished, f"as unfinished, by their {name} ({states})")
        for condition in sorted(conditions, key=lambda own: own.role is not None):  # accuracies must all be readable
            holds = condition.holds(self.sheet.emptied_but(self.kept))
            if not self.leave_out({run for run in self.kept if not holds[run]}, f"by --where {condition.text!r}"):
                self.notes.append(f"--where {condition.text!r} leaves out no row.")
        return self

    def leave_out(self, runs: Collection[int], why: str) -> int:
        if lines := [str(self.sheet.lines[run]) for run in self.kept if run in runs]:
            self.notes.append(f"Left out {len(lines)} of {len(self.sheet.lines)} rows {why}: row {list_names(lines)}.")
            self.kept = [run for run in self.kept if run not in runs]
        return len(lines)

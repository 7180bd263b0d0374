"""Answers to a competition's questions. The platform checks them only if some are sent, so they are checked here."""

from collections.abc import Mapping
from typing import Any

from pgdl_ingestion.files import InputError


def fill_in(sheet: Mapping[str, Any] | None, given: Mapping[str, str]) -> dict[str, Any]:
    """An answer for every question, as the platform's form would send them."""
    sheet = sheet or {}
    if unknown := sorted(set(given) - set(sheet)):
        raise InputError(
            f"The competition does not ask for {unknown[0]!r}. It asks for: {', '.join(sheet) or 'nothing'}."
        )
    answers, faults = {}, []
    for key, question in sheet.items():
        choices = {str(choice).lower(): choice for choice in question.get("selection") or []}
        is_required, text = str(question.get("is_required")).lower() == "true", given.get(key, "").strip()
        if question.get("type") == "checkbox":
            choices = {"true": True, "false": False}
            text = text or ("" if is_required else "false")
        answers[key] = choices.get(text.lower()) if choices else text
        if answers[key] is None or (is_required and not text):
            offered = f", one of {', '.join(str(choice) for choice in choices.values() if choice != '')}" * bool(
                choices
            )
            faults.append(f"{key} ({question.get('title', key)}{offered})")
    if faults:
        raise InputError(f"The competition's fact sheet needs {'; '.join(faults)}. Give each as --fact KEY=ANSWER.")
    return answers

"""Finds the columns of a wide table that hold each model's quantiles, as Nixtla's libraries name them."""

import re
from collections.abc import Sequence

from modelrank.core.roles import LEVEL_DECIMALS, MEDIAN, folded
from modelrank.read.columns.headers import Headers

_NUMBER = r"\d+(\.\d+)?"
_AT_A_LEVEL = re.compile(rf"(?P<model>.+)(-(?P<side>lo|hi)-(?P<width>{_NUMBER})|[-_]ql(?P<level>{_NUMBER})|-median)")


def model_and_level(header: str) -> tuple[str, float]:
    """M-lo-80 and M_ql0.1 give M and 0.1. M-median and M give M and 0.5."""
    parts = _AT_A_LEVEL.fullmatch(header)
    if parts is None:
        return header, MEDIAN
    level = float(parts["level"] or MEDIAN)
    if parts["side"]:
        level += float(parts["width"]) / (200 if parts["side"] == "hi" else -200)
    return parts["model"], round(level, LEVEL_DECIMALS)


def level_columns(models: Sequence[str], levels: Sequence[float], headers: Headers, stored: Sequence[str]) -> list[str]:
    """For each model, those of each level."""
    # M is often a mean, so M-median comes after it, and takes its place.
    columns = {model_and_level(header): header for header in sorted(stored, key=len)}
    spellings = {folded(model): model for model, _ in columns} | {model: model for model, _ in columns}
    models = list(dict.fromkeys(spellings.get(model) or spellings.get(folded(model), model) for model in models))
    for model in models:
        for level in levels:
            if (model, level) not in columns:
                usual = f"{model}-{'lo' if level < MEDIAN else 'hi'}-{abs(200 * level - 100):g}"
                usual = f"{model}-median" if level == MEDIAN else usual
                raise headers.lacking(
                    f"column {usual!r}, nor '{model}_ql{level:g}', for the quantile {level:g}",
                    "Forecast that level with every model, or leave the level or the model out.",
                )
    return [columns[model, level] for model in models for level in levels]

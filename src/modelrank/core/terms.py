"""Reads `terms`: a list, a sum of terms, or a model formula."""

import logging
import re
from collections.abc import Iterable

LIST_SEPARATOR = "\x1f"

log = logging.getLogger(__name__)

_CALL = r"\((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*\)"
_WORD = r"[^\s+*/:^~()%`-]+"
# What a formula's operators act on: `a b`, I(a + b), (1 | group), and typed names such as log-size or x^2.
_FACTOR = re.compile(
    rf"`[^`]*`|\([^()]*\|[^()]*\)|{_WORD}(?:(?:::|\^| +|-(?=[^\W\d])){_WORD})*(?:{_CALL}(?:\[[^]]*\])?)*"
)
# A list as pandas, NumPy, DuckDB or R prints it into a text file.
_QUOTED = "|".join(rf"{quote}(?:[^{quote}\\]|\\.)*+{quote}" for quote in "'\"")
_ITEM = re.compile(rf"{_QUOTED}|(?![\s,])(?:[^,(\[\]]|{_CALL}|\[[^]]*\])++")
_PRINTED_LIST = re.compile(rf"\[(?:{_ITEM.pattern}|[\s,])*+\]|c\((?:{_QUOTED}|[\s,])++\)")
_MOST_CROSSED = 12


def read_terms(texts: Iterable[str]) -> dict[str, list[str] | None]:
    """The terms of each text, None where they are unknown. A term is spelled alike throughout: b:a is a:b."""
    parsed = {text: _terms(text) for text in texts}
    spellings: dict[frozenset[str], str] = {}
    for term in sorted({term for terms in parsed.values() for term in terms or ()}):
        spellings.setdefault(_identity(term), ":".join(term))
    return {
        text: None if terms is None else list(dict.fromkeys(spellings[_identity(term)] for term in terms))
        for text, terms in parsed.items()
    }


def _identity(term: tuple[str, ...]) -> frozenset[str]:
    return frozenset(factor.replace(" ", "").strip("`[]") for factor in term)


def _terms(text: str) -> list[tuple[str, ...]] | None:
    if _PRINTED_LIST.fullmatch(text):
        items = _ITEM.findall(text.removeprefix("c")[1:-1])
        plain = (re.sub(r"\\(.)", r"\1", item[1:-1]) if re.fullmatch(_QUOTED, item) else item for item in items)
        text = LIST_SEPARATOR + LIST_SEPARATOR.join(plain)
    is_list = text.startswith(LIST_SEPARATOR)
    # In a plain sum, km/h and income-2020 are names.
    if is_list or not ("~" in text or re.search(r"\*|%in%|\)\s*[:^]|:\s*\(", re.sub(rf"(?<=[\w\]]){_CALL}", "", text))):
        items = text.split(LIST_SEPARATOR) if is_list else re.findall(rf"(?:[^+(]|{_CALL}|\()+", text)
        kept = [item.strip() for item in items if item.strip() not in ("", "0", "1")]
        return [tuple(map(str.strip, re.findall(rf"(?:::|[^:(]|{_CALL}|\()+", item))) or (item,) for item in kept]
    factors: dict[str, str] = {}

    def numbered(factor: re.Match[str]) -> str:
        return factor[0] if factor[0].isdigit() else factors.setdefault(factor[0], f"v{len(factors)}")

    right_side = text.rpartition("~")[2].replace("%in%", ":")
    # In a formula proper, a-b takes b away. Elsewhere it is a name.
    right_side = re.sub(r"(?<=\w)-(?=\w)", " - ", right_side) if "~" in text and "`" not in text else right_side
    formula = _FACTOR.sub(numbered, right_side).replace("^", "**").replace(" ", "")
    names = {number: factor for factor, number in factors.items()}
    terms = None if "." in factors else _expanded(formula, len(factors))
    if terms is None:
        log.warning(
            "The terms %r cannot be expanded, so they give no nested test. Write them out: a + b + a:b.", text[:200]
        )
    return None if terms is None else [tuple(names[factor] for factor in term) for term in terms]


def _expanded(formula: str, n_factors: int) -> list[list[str]] | None:
    if n_factors > _MOST_CROSSED and re.search(rf"\*\*([4-9]|\d\d)|(\*[^+*]+){{{_MOST_CROSSED}}}", formula):
        return None
    if not re.fullmatch(r"[v\d+*/:()-]*", formula):
        return None
    import patsy

    try:
        terms = patsy.ModelDesc.from_formula(formula).rhs_termlist
    except (patsy.PatsyError, AssertionError, RecursionError):
        return None
    found = [[factor.name() for factor in term.factors] for term in terms if term.factors]
    return found if all(re.fullmatch(r"v\d+", factor) for term in found for factor in term) else None

"""Runs that other versions stored open whole."""

import shutil

import pytest

from processes import cli
from support import FIXTURES, query

# As the release that stored the runs counted them.
ROWS_IN_FORMAT_2 = {
    "anova": 15,
    "complexity_path": 5,
    "contenders": 2,
    "criteria_winners": 18,
    "overall": 3,
    "runs": 3,
    "selection": 6,
    "selection_history": 24,
    "term_importance": 5,
    "violations": 1,
    "winner_history": 8,
    "winners": 2,
}


@pytest.fixture
def format_2(tmp_path):
    return shutil.copytree(FIXTURES / "format_2", tmp_path / "out")


def test_format_2_has_all_its_rows(format_2):
    assert {view: len(query(format_2, f"select 1 from {view}")) for view in ROWS_IN_FORMAT_2} == ROWS_IN_FORMAT_2


def test_format_2_gets_a_report_with_its_bands(format_2):
    cli("report", format_2, check=True)
    assert '"bands":{"expected":[' in (format_2 / "report.html").read_text(encoding="utf-8")

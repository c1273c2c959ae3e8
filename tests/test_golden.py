"""The verdicts that the first 515 runs give. Only a change of the rule may change this table."""

import pandas as pd
import pytest

from helpers import ROOT
from vitlib.analysis.claims import CLAIMS
from vitlib.analysis.verdicts import judge
from vitlib.runs.frame import load_with_failures

GOLDEN = ROOT / "tests/golden"


def test_golden_verdicts():
    runs = load_with_failures(ROOT / "results", set((GOLDEN / "runs.txt").read_text().split()))
    table = pd.read_csv(GOLDEN / "verdicts.csv", index_col="claim")
    verdicts = [judge(claim, runs) for claims in CLAIMS.values() for claim in claims]
    assert len(runs) == 515 and len(verdicts) == len(table)
    for verdict in verdicts:
        word, *numbers = table.loc[verdict.claim.text]
        assert verdict.word == word
        if test := verdict.test:
            assert [test.mean_diff, test.ci_low, test.ci_high] == pytest.approx(numbers, abs=1e-4)

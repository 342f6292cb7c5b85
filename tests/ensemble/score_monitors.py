"""scikit-learn's ScoringMonitor, whose parameter and log were renamed in version 1.10."""

import pytest
import sklearn

HAS_FIRST_NAMES = sklearn.__version__.startswith("1.9.")


def make_monitor(scorer):
    parameter = "scoring" if HAS_FIRST_NAMES else "scoring_train"
    return pytest.importorskip("sklearn.callback").ScoringMonitor(**{parameter: {"score": scorer}})


def read_scores(monitor):
    log = monitor.get_logs()
    return [row["score"] for row in (log.data if HAS_FIRST_NAMES else log.train_scores)]

"""Scores as the benchmarks compute them, and what lies behind them. No torch."""

from prtt.evaluation.bootstrap import Interval, compare, intervals
from prtt.evaluation.outcomes import Outcomes
from prtt.evaluation.scores import Evaluation, evaluate

__all__ = ["Evaluation", "Interval", "Outcomes", "compare", "evaluate", "intervals"]

"""Lines up the contenders, runs them here or on a cluster, and records the attempts."""

# ruff: noqa: F401  (version 0.1 had these names here)
from pgdl.evaluation.contenders import Contender, Predictions, find_contender
from pgdl.evaluation.evaluating import evaluate
from pgdl.evaluation.result import Evaluation
from pgdl.submissions.settings import describe_settings, setting_text

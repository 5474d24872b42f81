"""Whole jobs, from files to files. Each command of the command line is one call of these.

Import each from its own module: `training.train`, `prediction.predict` and `evaluation.evaluate`.
"""

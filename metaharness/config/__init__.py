"""Turns what the user asks for into objects. No package below this one sees an override or imports Hydra.

The steps are: words become `Overrides`, which `loading.py` composes with `conf/` into a `Config` of typed settings.
`experiment.py` builds the task, the data and the models from those, and `evaluator.py` opens them.
"""

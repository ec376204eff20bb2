# A class of your own. docs/extending.md has an example.
defaults:
  - /model@model: null # proposer.model=openai passes a model to it.
  - _self_

_target_: ???

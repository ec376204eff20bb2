# A class of your own, which docs/extending.md describes.
_target_: ???

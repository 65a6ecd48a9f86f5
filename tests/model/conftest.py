from .fixtures import modelled  # noqa: F401

from ..interpolation import neighbours, positions

__all__ = ["neighbours", "positions"]

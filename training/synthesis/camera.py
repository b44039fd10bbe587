from .retouch import undeveloped

__all__ = ["undeveloped"]

"""Where models are kept: a folder or an S3 prefix."""

from spamicity.registry.versions import Registry, Superseded

__all__ = ["Registry", "Superseded"]

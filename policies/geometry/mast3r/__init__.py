"""MASt3R and DUSt3R. Modules carry the names that the published checkpoints give their weights."""

from policies.geometry.mast3r.config import Mast3rConfig
from policies.geometry.mast3r.model import Mast3r

__all__ = ["Mast3r", "Mast3rConfig"]

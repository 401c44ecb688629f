"""LIME: which concepts moved a score."""

from smartai.explain.explainer import Explainer

__all__ = ["Explainer"]

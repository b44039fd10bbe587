"""Validation scores and contact sheets."""

"""Comparing a published crate with its source."""

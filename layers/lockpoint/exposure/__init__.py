"""Searching git repositories and Cargo's cache for releases that a team should not have had."""

"""Recipes and encoded lockfiles: making them, reading them and applying them."""

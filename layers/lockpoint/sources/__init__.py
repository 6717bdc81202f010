"""Checking that its source explains everything in a published crate. This needs neither Cargo nor the git program."""

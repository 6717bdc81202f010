"""The history of the index. `model` and `protocol` hold for any source of it, and the rest is the store."""

"""The layout of each kind of object that a store holds beside its head."""

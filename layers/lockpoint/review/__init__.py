"""The parts of reviewing a change that happen on the user's machine: reading its two sides, and checking sources."""

"""RustSec's advisories: reading them from git, keeping them in a store, and matching them to versions."""

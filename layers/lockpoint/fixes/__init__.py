"""Which `cargo update` ends a finding, worked out from the index and with no Cargo."""

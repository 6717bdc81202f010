"""Running the user's Cargo, with a recipe's index in place of crates.io."""

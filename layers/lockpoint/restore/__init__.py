"""What users do with a recipe: `restore`, `verify`, `exec` and `export`."""

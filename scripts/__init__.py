"""What writes the generated parts of the manual. `make docs` and `make picture` run it."""

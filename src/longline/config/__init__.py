"""The typed configuration, one loader a source, and precedence in one place. A wrong setting stops the start."""

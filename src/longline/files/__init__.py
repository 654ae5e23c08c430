"""Reading, writing and moving files. New content is complete beside its target before it replaces anything."""

"""Other products' tools. A dialect translates names, units and results, and leaves every decision to the service."""

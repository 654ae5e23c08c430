"""What every layer shares: errors, secrets, ids and bounded output. Imports nothing else of Longline."""

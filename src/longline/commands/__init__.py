"""Running commands on a host. Starting, stopping and telling the true outcome are written once, here."""

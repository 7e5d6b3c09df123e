"""Keys, people and sign-ins. Only the digests of their secrets come here."""

"""Signing in with a key, a link, a mailed code or an OpenID provider, and signing out."""

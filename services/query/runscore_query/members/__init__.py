"""The people of an organisation, and what each may do."""

"""What can be asked of the API. These models are its query strings."""

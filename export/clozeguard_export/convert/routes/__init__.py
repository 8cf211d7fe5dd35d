"""The ways from the user's classifier to its graphs."""

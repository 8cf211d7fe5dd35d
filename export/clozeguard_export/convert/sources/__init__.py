"""The models to export, and what is read off them."""

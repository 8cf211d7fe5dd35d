"""Stand-ins for hosted moderation services. Each is an adapter over `rulings`."""

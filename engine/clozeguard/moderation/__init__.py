"""From a verdict to what a moderation team does with a post."""

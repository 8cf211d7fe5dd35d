"""Turns moderators' corrections into lessons. Start with `learning`."""

"""Helpers, fixtures and pytest plugins that several test modules share."""

"""Offline work that publishes nothing: comparing models and tuning them."""

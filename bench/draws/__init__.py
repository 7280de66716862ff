"""Seeded problems of model size from every primitive, each timed against its floor."""

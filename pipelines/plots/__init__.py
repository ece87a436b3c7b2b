"""Pictures and animations of what was learned."""

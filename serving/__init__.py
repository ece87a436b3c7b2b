"""SavedModels: their cards, export, loading and versioned folders."""

"""AlphaGo's pipeline: its settings, its stages, and the Trainer that runs them in turn."""

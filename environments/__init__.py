"""Batches of Gymnasium and Atari environments, behind one interface."""

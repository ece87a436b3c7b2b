"""`report`: from runs to a page of curves and scores."""

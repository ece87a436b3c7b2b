"""Workers in processes of this machine or on Ray, and what they do."""

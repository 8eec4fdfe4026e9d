"""Incidents and healthy look-alikes on real programs. They are model-labelled, each from how it is staged."""

"""Labelled scenes of real processes, and the measurement of `pt` on them."""

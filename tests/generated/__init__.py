"""Seeded scenes, labelled by whether they deliver anything after `pt` has looked. They know nothing of its rules."""

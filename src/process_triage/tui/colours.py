"""Styles that mean the same on every screen."""

RED = "bold #ff7b72"  # the terminal's own red turns into an unreadable grey under NO_COLOR
YELLOW = "bold #e3b341"
GREEN = "bold #56d364"

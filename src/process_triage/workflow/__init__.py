"""What each command does, for every front end and the Python API."""

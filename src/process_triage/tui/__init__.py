"""Interactive review. It holds no policy: it looks and acts through the workflow."""

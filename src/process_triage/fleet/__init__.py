"""Runs `pt agent` on many hosts through Ansible, and merges what they answer."""

"""Config, model data, sessions, the journal and the risk budget."""

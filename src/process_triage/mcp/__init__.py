"""The MCP front end: the workflow's verbs as tools, over stdio."""

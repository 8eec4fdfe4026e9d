"""Tables, prose, HTML and trimmed JSON. No I/O."""

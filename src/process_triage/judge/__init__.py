"""From a snapshot to a plan: families, evidence, posterior and gates. No I/O."""

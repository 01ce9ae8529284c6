"""What users ask for: tune, sweep, compare and the like."""

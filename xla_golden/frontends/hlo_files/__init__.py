"""Programs from HLO and StableHLO files."""

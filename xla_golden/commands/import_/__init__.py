"""`import`: cases from HLO files, folders of them and XLA's dumps."""

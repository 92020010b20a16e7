"""What the commands do. Modules under `jobs` run in workers; the others import no compiler."""

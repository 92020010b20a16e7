name: xla-golden

on:
  pull_request:
  # A pull request starts from the cache that its base branch has saved.
  push:
    branches: [main, master]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          # A pull request is checked out as a merge, whose first parent is the base branch.
          fetch-depth: 2
          lfs: true
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # This file must list xla-golden, and pin the TensorFlow and Keras that recorded the goldens.
      - run: pip install -r requirements.txt
      # With the cache, --changed runs only the cases that a push has touched.
      - uses: actions/cache/restore@v4
        with:
          path: ~/.cache/xla-golden
          key: xla-golden-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: xla-golden-
      - run: xla-golden check --changed --markdown check.md
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() }}
        with:
          path: ~/.cache/xla-golden
          key: xla-golden-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Write the job summary
        if: ${{ !cancelled() }}
        run: |
          if [ -f check.md ]; then cat check.md >> "$GITHUB_STEP_SUMMARY"; fi
          xla-golden diff HEAD^1 --format markdown >> "$GITHUB_STEP_SUMMARY"

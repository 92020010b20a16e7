name: goldens

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: goldens-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          # A pull request is checked out as a merge, whose first parent is the base branch.
          fetch-depth: 2
          persist-credentials: false

      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"

      - name: Install
        id: install
        run: make .venv EXTRAS=pjrt

      - name: Check the goldens
        run: .venv/bin/xla-golden check --markdown reports/check.md --html reports/check.html

      - name: Compare the goldens with the base branch
        if: ${{ !cancelled() && steps.install.outcome == 'success' && github.event_name == 'pull_request' }}
        run: |
          .venv/bin/xla-golden diff HEAD^1 --format markdown --output reports/diff.md
          .venv/bin/xla-golden diff HEAD^1 --format html --output reports/diff.html

      - name: Write the job summary
        if: ${{ !cancelled() }}
        run: |
          for report in reports/check.md reports/diff.md; do
            if [ -f "$report" ]; then
              { cat "$report"; echo; } >> "$GITHUB_STEP_SUMMARY"
            fi
          done

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: golden-reports
          path: reports/*.html
          if-no-files-found: ignore

  lowest:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"

      - name: Test the lowest versions that pyproject.toml allows
        run: make test-lowest

      - name: Resolve constraints.txt for each Python
        if: ${{ !cancelled() }}
        run: make check-constraints

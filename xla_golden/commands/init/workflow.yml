name: __NAME__

on:
  pull_request:
  # A pull request starts from the cache that its base branch has saved.
  push:
    branches: [main, master]

permissions:
  contents: read

jobs:
  check:
    runs-on: __RUNNER__
    defaults:
      run:
        working-directory: __FOLDER__
    steps:
      - uses: actions/checkout@v4
        with:
          # A pull request is checked out as a merge, whose first parent is the base branch.
          fetch-depth: 2
          lfs: true
          # A private submodule needs a `token:` that can read it, here and as GH_TOKEN below.
          submodules: recursive
          persist-credentials: false
      # `diff` never fetches, and the checkout lacks the base's submodules and Git LFS files.
      - name: Fetch the goldens of both commits
        working-directory: .
        # Only this step has the token.
        env:
          GH_TOKEN: ${{ github.token }}
          GIT_CONFIG_COUNT: 2
          GIT_CONFIG_KEY_0: credential.helper
          GIT_CONFIG_VALUE_0: "!gh auth git-credential"
          GIT_CONFIG_KEY_1: url.https://github.com/.insteadOf
          GIT_CONFIG_VALUE_1: "git@github.com:"
        run: |
          for commit in $(git rev-list --first-parent --reverse --max-count 2 HEAD); do
            git checkout --quiet --force "$commit"
            git submodule update --init --recursive --force --depth 1
            git lfs pull
            git submodule foreach --recursive git lfs pull
          done
      - uses: actions/setup-python@v5
        with:
          python-version: "__PYTHON__"
      # This file must list xla-golden, and pin the frameworks that recorded the goldens.
      - run: pip install -r __REQUIREMENTS__
      - name: Install __FRAMEWORK__ if that file has none
        run: python -c 'import __FRAMEWORK__' || pip install __PACKAGES__
      - uses: actions/cache/restore@v4
        with:
          path: ~/.cache/xla-golden
          key: __NAME__/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: __NAME__/
      # A pull request runs only the cases that it touches, and the main branch runs them all.
      - name: Check the goldens
        env:
          CHANGED: ${{ github.event_name == 'pull_request' && '--changed' || '' }}
        # The cache's folder is named, because its default depends on the operating system.
        run: XLA_GOLDEN_CACHE=~/.cache/xla-golden xla-golden check $CHANGED --markdown check.md
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() }}
        with:
          path: ~/.cache/xla-golden
          key: __NAME__/${{ github.run_id }}-${{ github.run_attempt }}
      - name: Write the job summary
        if: ${{ !cancelled() }}
        run: |
          if [ -f check.md ]; then cat check.md >> "$GITHUB_STEP_SUMMARY"; fi
          if git rev-parse --quiet --verify HEAD^1; then
            xla-golden diff HEAD^1 --format markdown >> "$GITHUB_STEP_SUMMARY"
          fi

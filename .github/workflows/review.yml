name: review

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  DVC_NO_ANALYTICS: "1"

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements.lock
      - run: make test-all

  metrics:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # The metrics are in git, so comparing them needs DVC and nothing else.
      - run: pip install --constraint requirements.lock dvc
      - name: Compare with the base branch
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          {
            printf '### Params\n\n'
            dvc params diff "$BASE" --md
            printf '\n### Metrics\n\n'
            dvc metrics diff "$BASE" --md
          } | tee review.md >> "$GITHUB_STEP_SUMMARY"
      # A fork's token cannot comment. Its table stands in the job's summary.
      - name: Comment
        if: github.event.pull_request.head.repo.full_name == github.repository
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file review.md --edit-last --create-if-none

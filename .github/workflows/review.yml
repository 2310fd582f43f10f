name: review

on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  report:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # The results are in git, so the report needs neither the data nor torch.
      - run: pip install gymnasium jinja2 matplotlib ruamel.yaml typer
      - run: test -d reverie || pip install --no-deps --requirement requirements-reverie.txt
      # HEAD is the pull request merged into its base, so its first parent is the base as it is now.
      # Add --fail-on-regression to let through only a change that is better or no worse.
      - name: Compare with the base branch
        shell: bash
        run: python -m reverie report HEAD^1 | tee report.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && hashFiles('report.html') != '' }}
        with:
          name: report
          path: report.html
      # A fork's token cannot comment. Its report stands in the job's summary.
      - name: Comment
        if: >-
          !cancelled() && hashFiles('report.html') != '' &&
          github.event.pull_request.head.repo.full_name == github.repository
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
        # Every workflow comments under one name, so ours is known by its heading.
        run: |
          ours=$(gh api --paginate "repos/$GH_REPO/issues/$NUMBER/comments" --jq '
            .[] | select(.user.login == "github-actions[bot]" and (.body | startswith("## Reverie"))) | .id')
          if [ -n "$ours" ]; then
            gh api --silent --method PATCH "repos/$GH_REPO/issues/comments/${ours##*$'\n'}" -F body=@report.md
          else
            gh pr comment "$NUMBER" --body-file report.md
          fi

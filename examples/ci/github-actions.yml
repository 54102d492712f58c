# Save as .github/workflows/rollouts.yml. It plans the manifests in rollouts/ on a pull request, and
# applies them on a merge.
name: Rollouts

on:
  pull_request:
    paths: [rollouts/**]
  push:
    branches: [main]
    paths: [rollouts/**]

permissions:
  contents: read

env:
  THESEUS_GIT_URL: ${{ vars.THESEUS_GIT_URL }}
  THESEUS_TASK_QUEUE: ${{ vars.THESEUS_TASK_QUEUE || 'theseus' }}
  TEMPORAL_TLS: ${{ vars.TEMPORAL_TLS || 'true' }}
  # Less than the job's own limit, so that Theseus has the last word.
  ROLLOUT_TIMEOUT: 5h

jobs:
  plan:
    # A pull request from a fork gets no secrets.
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 20
    concurrency:
      group: rollouts-plan-${{ github.ref }}
      cancel-in-progress: true
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Install Theseus
        run: npm install --global "${THESEUS_GIT_URL:?}"
      - name: Plan
        env:
          TEMPORAL_ADDRESS: ${{ secrets.TEMPORAL_ADDRESS }}
          TEMPORAL_NAMESPACE: ${{ secrets.TEMPORAL_NAMESPACE }}
          TEMPORAL_API_KEY: ${{ secrets.TEMPORAL_API_KEY }}
        # Blockers fail the job, once the plan is published.
        run: |
          code=0
          theseus plan -f rollouts -o markdown > "$RUNNER_TEMP/plan.md" || code=$?
          cat "$RUNNER_TEMP/plan.md" >> "$GITHUB_STEP_SUMMARY"
          exit "$code"
      - name: Comment
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          if [ -s "$RUNNER_TEMP/plan.md" ]; then
            gh pr comment "$NUMBER" --body-file "$RUNNER_TEMP/plan.md"
          fi

  apply:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    timeout-minutes: 330
    concurrency:
      group: rollouts-apply
      cancel-in-progress: false
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Install Theseus
        run: npm install --global "${THESEUS_GIT_URL:?}"
      - name: Apply
        env:
          TEMPORAL_ADDRESS: ${{ secrets.TEMPORAL_ADDRESS }}
          TEMPORAL_NAMESPACE: ${{ secrets.TEMPORAL_NAMESPACE }}
          TEMPORAL_API_KEY: ${{ secrets.TEMPORAL_API_KEY }}
        run: |
          code=0
          theseus apply -f rollouts --wait --timeout "$ROLLOUT_TIMEOUT" || code=$?
          case "$code" in
            3) echo "::error::The rollout goes on without this job. Re-run the job to follow it." ;;
            5)
              echo "::warning::The rollout waits for a person. Approve or resume it, then re-run the job to follow it."
              code=0
              ;;
          esac
          exit "$code"

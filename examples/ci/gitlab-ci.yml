# Save as .gitlab-ci.yml. It plans the manifests in rollouts/ on a merge request, and applies them on a merge.
# THESEUS_GIT_URL and the TEMPORAL_* settings come from the project's CI/CD variables.
variables:
  # Less than the job's own limit, so that Theseus has the last word.
  ROLLOUT_TIMEOUT: 50m

.theseus:
  image: node:22
  before_script:
    - npm install --global "${THESEUS_GIT_URL:?}"

plan:
  extends: .theseus
  stage: test
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      changes: [rollouts/*]
  script:
    # Blockers fail the job, once the plan is in the log.
    - |
      code=0
      theseus plan -f rollouts -o markdown > plan.md || code=$?
      cat plan.md
      exit "$code"
  artifacts:
    when: always
    expose_as: Rollout plan
    paths: [plan.md]

apply:
  extends: .theseus
  stage: deploy
  timeout: 1h
  resource_group: rollouts
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      changes: [rollouts/*]
  script:
    - |
      code=0
      theseus apply -f rollouts --wait --timeout "$ROLLOUT_TIMEOUT" || code=$?
      case "$code" in
        3) echo "The rollout goes on without this job. Retry the job to follow it." ;;
        5) echo "The rollout waits for a person. Approve or resume it, then retry the job to follow it." ;;
      esac
      exit "$code"
  allow_failure:
    exit_codes: [5]

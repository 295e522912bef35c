name: tenantry check
description: Find alerts that lie, tenants that are cut off, and faults in network policies
inputs:
  paths:
    description: The files and folders to check, one on each line
    default: .
  base:
    description: A git revision. Only the findings that the checkout adds to it are reported
    default: ""
  arguments:
    description: Further arguments of `tenantry check`, one on each line
    default: ""
runs:
  using: composite
  steps:
  - shell: bash
    run: '"$GITHUB_ACTION_PATH/.github/check.sh"'
    env:
      CHECK_PATHS: ${{ inputs.paths }}
      CHECK_BASE: ${{ inputs.base }}
      CHECK_ARGUMENTS: ${{ inputs.arguments }}
      ACTION_REPOSITORY: ${{ github.action_repository }}
      ACTION_REF: ${{ github.action_ref }}

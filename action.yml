name: torchtrip
description: Fuzz a change to PyTorch or to one of its backends, and fail on what the baseline gets right.

inputs:
  baseline:
    description: The Python of an environment without the change
    required: true
  python:
    description: The Python of an environment with the change
    required: true
  time:
    description: How long to fuzz
    default: 5m
  paths:
    description: The paths to run. By default, those that run the changed code.
    default: ""
  changed:
    description: What to aim at. By default, the functions in which the two environments differ.
    default: ""

outputs:
  reports:
    description: The folder with the reports, which hold the reproducers
    value: ${{ runner.temp }}/torchtrip/reports

runs:
  using: composite
  steps:
    # Inputs reach the shell only as variables, so a pull request's text is never run.
    - shell: bash
      env:
        BASELINE: ${{ inputs.baseline }}
        PYTHON: ${{ inputs.python }}
        TIME: ${{ inputs.time }}
        PATHS: ${{ inputs.paths }}
        CHANGED: ${{ inputs.changed }}
      run: '"$GITHUB_ACTION_PATH/scripts/action"'

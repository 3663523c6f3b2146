name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      time:
        description: The budget of each shard
        default: 1h

permissions:
  contents: read

concurrency: nightly

jobs:
  fuzz:
    runs-on: ubuntu-24.04
    timeout-minutes: 330
    strategy:
      fail-fast: false
      matrix:
        torch: [reference, newest]
        shard: [1, 2, 3, 4]
    env:
      BUDGET: ${{ inputs.time || '1h' }}
      SHARD: ${{ matrix.shard }}/4
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install uv
      - name: Build the reference environment
        if: matrix.torch == 'reference'
        run: scripts/setup
      - name: Install the newest torch
        if: matrix.torch == 'newest'
        run: uv venv .venv && uv pip install --upgrade torch ".[onnx,executorch]" setuptools
      - name: Take up what last night left unreduced
        uses: actions/cache/restore@v5
        with:
          path: corpus/.work/pending
          key: pending-${{ matrix.torch }}-${{ matrix.shard }}-${{ github.run_id }}
          restore-keys: pending-${{ matrix.torch }}-${{ matrix.shard }}-
      - name: Take up last night's seed pool
        uses: actions/cache/restore@v5
        with:
          path: pool.json.gz
          key: pool-${{ github.run_id }}
          restore-keys: pool-
      # All shards have one seed, so their cases are disjoint. Exit status 1 is a new or regressed finding.
      - name: Replay and fuzz
        run: >
          .venv/bin/torchtrip nightly --paths all,maintained --time "$BUDGET" --shard "$SHARD"
          --seed "$GITHUB_RUN_ID" --pool pool.json.gz
      - if: always()
        uses: actions/cache/save@v5
        with:
          path: corpus/.work/pending
          key: pending-${{ matrix.torch }}-${{ matrix.shard }}-${{ github.run_id }}
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: shard-${{ matrix.torch }}-${{ matrix.shard }}
          path: |
            corpus
            reports
            pool.json.gz

  report:
    needs: fuzz
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # Merging and reporting run no case, and need no torch.
      - run: python -m pip install click filelock jinja2 packaging psutil rich && python -m pip install --no-deps .
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          path: shards
      - name: Merge the shards
        run: |
          torchtrip report shards/*/reports --out reports
          cat reports/summary.md >> "$GITHUB_STEP_SUMMARY"
          torchtrip corpus merge shards/*/corpus
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: report
          path: reports
      # The pool that ships is a binary file, so it changes only on Sundays.
      - name: Merge the seed pools
        run: |
          torchtrip pool merge shards/*/pool.json.gz --out pool.json.gz
          if [ "$(date +%u)" = 7 ]; then
            torchtrip pool merge pool.json.gz --newest --out harness/seeds/pool.json.gz
          fi
      - uses: actions/cache/save@v5
        with:
          path: pool.json.gz
          key: pool-${{ github.run_id }}
      - name: Propose the new entries
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          BRANCH: corpus/${{ github.run_id }}-${{ github.run_attempt }}
        run: |
          git add corpus harness/seeds/pool.json.gz
          if git diff --cached --quiet; then exit 0; fi
          git switch --create "$BRANCH"
          git -c user.name="github-actions[bot]" -c user.email="github-actions[bot]@users.noreply.github.com" \
            commit --message "Update the corpus from the nightly run"
          git push origin "$BRANCH"
          gh pr create --title "Update the corpus from the nightly run" --body-file reports/summary.md

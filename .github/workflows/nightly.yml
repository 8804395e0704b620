name: nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: Make this run the baseline, whatever has moved, failed or expired
        type: boolean
        default: false

permissions:
  actions: read
  contents: read

# Each run continues the history that the last one stored.
concurrency: nightly

env:
  CELLARENA_DATA: ${{ github.workspace }}/data
  # The runners have no GPU, and CUDA's libraries would fill their disk. tox-uv installs with uv, which reads this.
  UV_TORCH_BACKEND: cpu

jobs:
  bench:
    runs-on: ubuntu-latest
    timeout-minutes: 300
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4, 5, 6]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install tox tox-uv && mkdir data
      # The repository variable DATASETS, such as "doublets celltypes", turns real data on.
      - id: data
        if: vars.DATASETS
        uses: actions/cache/restore@v4
        with:
          path: data
          key: data-${{ vars.DATASETS }}-${{ hashFiles('src/cellarena/data/catalogue.toml') }}
      - if: vars.DATASETS
        run: xargs tox -e data -- fetch <<< "$DATASETS"
        env:
          DATASETS: ${{ vars.DATASETS }}
      # Before the benchmarks, so that a red night keeps its downloads.
      - if: vars.DATASETS && steps.data.outputs.cache-hit != 'true'
        uses: actions/cache/save@v4
        with:
          path: data
          key: ${{ steps.data.outputs.cache-primary-key }}
      - run: tox -e nightly --notest
      # Failed tests (exit code 1) are in the records, and `track` judges them, so that `accept` can clear them.
      # A slow plugin's own time limit is longer than this job's.
      - name: Run the shard
        timeout-minutes: 260
        run: tox -e nightly -- --time-limit 1800 --shard "$SHARD" || [ $? -eq 1 ]
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: results
          if-no-files-found: error
          retention-days: 3

  track:
    needs: bench
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install tox
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: results
      - name: Restore this branch's newest history, if there is one
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          last=$(gh api "repos/$GITHUB_REPOSITORY/actions/artifacts?name=history&per_page=100" --jq '
            [.artifacts[] | select(.expired | not) | .workflow_run
              | select(.head_repository_id == .repository_id and .head_branch == env.GITHUB_REF_NAME) | .id] | max // empty')
          if [ -n "$last" ]; then gh run download "$last" --name history && tar xzf history.tar.gz; fi
      # After the workflow's first run, a missing history has expired. A run that lost a shard is never accepted.
      - run: >-
          tox -e track --
          ${{ github.run_number > 1 && '--continued' || '' }}
          ${{ inputs.accept && needs.bench.result == 'success' && '--accept' || '' }}
      - id: pack
        if: ${{ !cancelled() && hashFiles('history/baseline.json') }}
        run: tar czf history.tar.gz history
      - if: ${{ !cancelled() && steps.pack.outcome == 'success' }}
        uses: actions/upload-artifact@v4
        with:
          name: history
          path: history.tar.gz
          overwrite: true
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: report.html
          overwrite: true

# The README's test command on three systems. This workflow has not run yet; .ci/run is the CI that has.
name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    env:
      BIN: ${{ matrix.os == 'windows-latest' && '.venv/Scripts' || '.venv/bin' }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: Put the runner's Chrome on the PATH, for the page tests
        run: |
          case "$RUNNER_OS" in
            macOS) echo "/Applications/Google Chrome.app/Contents/MacOS" >> "$GITHUB_PATH" ;;
            Windows) printf '%s\n' 'C:\Program Files\Google\Chrome\Application' >> "$GITHUB_PATH" ;;
          esac
      - run: python -m venv .venv && "$BIN/pip" install -c requirements.lock -e '.[dev]' && "$BIN/pytest"

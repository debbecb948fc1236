# For .github/workflows of a Linux tree: fuzzes what each pull request changes, and fails if it
# adds a bug. This file has never been run by GitHub.
#
# Set the variable TRAPLINE_GIT to trapline's repository.
name: check
on:
  pull_request:
  # A pull request can read only its own caches and those of its target, so these runs fill them.
  push:
    branches: [main, master]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      # One more commit is all the history that a check needs. A pull request is checked as it
      # would be merged, and so against the first parent of that merge.
      - name: Fetch the base
        env:
          BEFORE: ${{ github.event_name == 'push' && github.event.before || '' }}
        run: |
          if [ -n "$BEFORE" ] && git fetch --depth=1 origin "$BEFORE"; then
            echo "RANGE=$BEFORE..HEAD" >>"$GITHUB_ENV"
          else
            git fetch --depth=2 origin "$GITHUB_SHA"
            echo "RANGE=HEAD^..HEAD" >>"$GITHUB_ENV"
          fi
      - name: Install trapline
        env:
          TRAPLINE_GIT: ${{ vars.TRAPLINE_GIT }}
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends qemu-system-x86 bc bison flex libelf-dev libssl-dev lz4
          # A runner's user is not in the group kvm. A rule outlasts what packages do to /dev/kvm.
          echo 'KERNEL=="kvm", GROUP="kvm", MODE="0666", OPTIONS+="static_node=kvm"' |
            sudo tee /etc/udev/rules.d/99-kvm.rules
          sudo udevadm control --reload-rules
          sudo udevadm trigger --settle --name-match=kvm
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 install --locked --git "$TRAPLINE_GIT" trapline
      # The build, which makes the next one incremental, and the campaign's programs and findings.
      - uses: actions/cache/restore@v4
        with:
          path: |
            ~/.cache/trapline
            ~/campaign
          key: trapline-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: trapline-
      # 3 is a new bug. 1 is a check that proves nothing, as when no changed line was reached.
      - name: Check the change
        run: >-
          trapline kernel check ~/campaign --source . "$RANGE" --jobs "$(nproc)" --time 10m
          --markdown "$GITHUB_STEP_SUMMARY" --junit "$RUNNER_TEMP/trapline.xml"
      - if: always()
        uses: actions/cache/save@v4
        with:
          path: |
            ~/.cache/trapline
            ~/campaign
          key: trapline-${{ github.run_id }}-${{ github.run_attempt }}
      # Anyone who can read the repository can read this artifact, and the summary above.
      - name: Keep the report and the findings
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: trapline
          path: |
            ${{ runner.temp }}/trapline.xml
            ~/campaign/findings

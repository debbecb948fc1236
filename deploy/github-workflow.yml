# For .github/workflows of a Linux tree: fuzzes each push, and fails on a finding. This file has
# never been run by GitHub.
#
# Set the variable TRAPLINE_GIT to trapline's repository, and the two secrets to the bucket's keys.
name: fuzz
on: [push, workflow_dispatch]
permissions:
  contents: read
jobs:
  fuzz:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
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
      - name: Build the kernel
        shell: bash
        run: trapline kernel build --source . --profile kasan | tail -n 1 >"$RUNNER_TEMP/kernel"
      # The campaign starts empty, and takes the corpus of earlier runs from the bucket. Their
      # findings are listed too, but only one that this run meets gives exit code 3. A run that
      # lost every guest, or ran no program, gives 1.
      - name: Fuzz
        env:
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
          AWS_REGION: us-east-1
        run: >-
          trapline kernel fuzz "$RUNNER_TEMP/campaign" --kernel "$(cat "$RUNNER_TEMP/kernel")"
          --jobs 2 --time 30m --sync s3://fuzzing/ci --fail-on-finding
      # Anyone who can read the repository can read this artifact.
      - name: Keep the findings
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: findings
          path: ${{ runner.temp }}/campaign/findings

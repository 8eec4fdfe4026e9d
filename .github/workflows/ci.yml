name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    # Ubuntu's chromium is a snap, which cannot start in the tests' namespaces, so the tests get Debian's programs.
    # They make namespaces, mounts and cgroups, which takes a privileged root, and --init reaps the container's orphans.
    container:
      image: debian:12
      options: --privileged --init --cgroupns host
    steps:
      - name: Install git, make and Python
        run: apt-get update -qq && apt-get install -y -qq --no-install-recommends ca-certificates git make procps python3-venv
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # The container shares the runner's kernel, where Ubuntu restricts both. `make test-machine` covers Yama.
      - name: Allow user namespaces, and reading a process of the same user
        run: sysctl kernel.apparmor_restrict_unprivileged_userns=0 kernel.yama.ptrace_scope=0
      # Only the root cgroup can both hold a process and hand controllers to the cgroups that the tests make.
      - name: Lint and test
        run: |
          echo "+cpu +memory +pids" >/sys/fs/cgroup/cgroup.subtree_control
          echo $$ >/sys/fs/cgroup/cgroup.procs
          .ci/run

  macos:
    runs-on: macos-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/smoke

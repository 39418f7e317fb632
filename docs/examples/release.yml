# For a repository with sealcask.toml and sealcask.lock at its top. Save it as .github/workflows/release.yml.
# Set the repository variables SEALCASK_GIT (where sealcask's source is) and SEALCASK_COMMIT (the commit to use).
# Pin each action to a commit that you have reviewed.
name: release

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled]
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  SEALCASK_GIT: ${{ vars.SEALCASK_GIT }}
  SEALCASK_COMMIT: ${{ vars.SEALCASK_COMMIT }}

jobs:
  review:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false

      - name: Install sealcask
        run: cargo install --locked --git "$SEALCASK_GIT" --rev "$SEALCASK_COMMIT" sealcask

      - name: The lock matches the spec
        run: sealcask lock --check

      # Ubuntu 24.04 denies user namespaces their capabilities unless a profile says otherwise.
      - name: Let sealcask build its jail
        run: |
          sudo tee /etc/apparmor.d/sealcask > /dev/null <<PROFILE
          abi <abi/4.0>,
          profile sealcask "$(realpath "$(command -v sealcask)")" flags=(unconfined) {
            userns,
          }
          PROFILE
          sudo apparmor_parser --replace /etc/apparmor.d/sealcask
          sealcask doctor

      # A `path:` project's own build, such as `tsc`, runs in the jail here, with the tools that the lock pins.
      - name: The server shows the tools that the lock pins
        run: sealcask build -o "$RUNNER_TEMP/server.cask"

      # The label counts only in the run that adding it starts, so a later push needs a new review.
      - name: Show what changed, and stop until someone has seen it
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
          REVIEWED: ${{ github.event.action == 'labeled' && github.event.label.name == 'pins-reviewed' }}
        run: |
          if ! git show "$BASE:sealcask.lock" > "$RUNNER_TEMP/base.lock"; then
            echo "This is the first lock: read all of it." >> "$GITHUB_STEP_SUMMARY"
            [ "$REVIEWED" = true ]
            exit
          fi
          gate=(--fail-on any)
          if [ "$REVIEWED" = true ]; then gate=(--fail-on rehash); fi
          sealcask diff "$RUNNER_TEMP/base.lock" sealcask.lock --markdown "${gate[@]}" >> "$GITHUB_STEP_SUMMARY"

  release:
    if: github.event_name == 'push'
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
      id-token: write # for the keyless signature
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: sigstore/cosign-installer@v4.0.0
        with:
          cosign-release: v3.0.4

      - name: Install sealcask
        run: cargo install --locked --git "$SEALCASK_GIT" --rev "$SEALCASK_COMMIT" sealcask

      # Ubuntu 24.04 denies user namespaces their capabilities unless a profile says otherwise.
      - name: Let sealcask build its jail
        run: |
          sudo tee /etc/apparmor.d/sealcask > /dev/null <<PROFILE
          abi <abi/4.0>,
          profile sealcask "$(realpath "$(command -v sealcask)")" flags=(unconfined) {
            userns,
          }
          PROFILE
          sudo apparmor_parser --replace /etc/apparmor.d/sealcask
          sealcask doctor

      - name: Log in to the registry
        env:
          TOKEN: ${{ github.token }}
        run: printf %s "$TOKEN" | docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin

      - name: Build and push
        run: |
          sealcask lock --check
          sealcask build -o "$RUNNER_TEMP/server.cask"
          sealcask scan --update "$RUNNER_TEMP/server.cask" --fail-on malicious,vulnerable --min-severity high
          image=$(sealcask push "$RUNNER_TEMP/server.cask" "oci://ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME")
          echo "IMAGE=$image" >> "$GITHUB_ENV"

      - name: Sign as this workflow
        run: cosign sign --yes "${IMAGE#oci://}"

      - name: Check the release as a host will, and against the lock
        run: |
          cat > "$RUNNER_TEMP/policy.toml" <<POLICY
          version = 1
          [[trust]]
          names = ["*"]
          identities = [{ subject = "$GITHUB_SERVER_URL/$GITHUB_WORKFLOW_REF", issuer = "https://token.actions.githubusercontent.com" }]
          POLICY
          sealcask verify "$IMAGE" --policy "$RUNNER_TEMP/policy.toml" --lock sealcask.lock --rebuild
          sealcask inspect "$IMAGE" --sbom > "$RUNNER_TEMP/sbom.cdx.json"

      - uses: actions/upload-artifact@v4
        with:
          name: sbom
          path: ${{ runner.temp }}/sbom.cdx.json

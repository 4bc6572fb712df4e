name: Book

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    # Debian, for its Chromium package.
    container: python:3.11-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - run: apt-get update && apt-get install -y --no-install-recommends chromium
      - run: make lint
      - run: make test
      - run: make book STRICT=1
      - run: make test-site
      - run: make test-install
      - run: make vary
      - run: make bench WITH=refit
      - run: make bench WITH=--short
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html

  # The strict book again, with torch rounding differently, as it would on another processor.
  rounding:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - run: ATEN_CPU_CAPABILITY=default MKL_CBWR=COMPATIBLE make book STRICT=1 WITH=--no-html

  deploy:
    if: github.ref == 'refs/heads/main' && github.event_name != 'pull_request'
    needs: [build, rounding]
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5

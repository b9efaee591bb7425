"""The flags that every command has for scheduled jobs: --json, --quiet, --verbose and --fail-on."""

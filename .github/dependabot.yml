version: 2
updates:
  # One pull request for all modules, because examples/ must follow the root's versions.
  - package-ecosystem: gomod
    directories: [/, /examples, /test/receivers/programs]
    schedule: {interval: weekly}
    groups:
      go: {patterns: ["*"]}
  - package-ecosystem: github-actions
    directory: /
    schedule: {interval: weekly}
    groups:
      actions: {patterns: ["*"]}

"""The daemon as a Home Assistant add-on. The repository's `config.yml` describes it to the Supervisor."""

"""Running it: workers, campaigns, triage, the corpus and the command line. Never imports torch."""

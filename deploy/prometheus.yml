global:
  scrape_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  # The API passes on the learner's figures, so it is the only target.
  - job_name: livectr
    static_configs:
      - targets: ["api:8000"]

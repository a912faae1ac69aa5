global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: spamicity
    # Compose gives a service's name one address for each replica.
    dns_sd_configs:
      - {names: [serve], type: A, port: 9464, refresh_interval: 5s}

  - job_name: spamicity-ingest
    dns_sd_configs:
      - {names: [ingest], type: A, port: 9466, refresh_interval: 5s}

  - job_name: spamicity-lookup
    dns_sd_configs:
      - {names: [lookup], type: A, port: 9465, refresh_interval: 5s}

  - job_name: pushgateway
    honor_labels: true
    static_configs:
      - targets: ["pushgateway:9091"]

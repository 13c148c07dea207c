global:
  scrape_interval: 5s

scrape_configs:
  - job_name: splitway
    static_configs:
      - targets: ["splitway:9901"]

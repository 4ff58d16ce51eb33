global: {scrape_interval: 5s}
rule_files: [/etc/alerts.yml]
scrape_configs:
  - job_name: goddard
    static_configs:
      - targets: ["namesrv0:5557", "namesrv1:5557", "namesrv2:5557", "broker0:5557", "broker1:5557", "proxy:5557"]

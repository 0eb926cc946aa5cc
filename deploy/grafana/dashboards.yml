apiVersion: 1
providers:
  - { name: livectr, type: file, options: { path: /etc/grafana/dashboards } }

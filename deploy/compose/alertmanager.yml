# Alerts show in Alertmanager's own page. To be told of them, give these receivers a pager or a webhook.
route:
  receiver: warnings
  group_by: [alertname, model]
  routes:
    - matchers: [severity="page"]
      receiver: pages
receivers:
  - name: warnings
  - name: pages

image: busybox:1.36
proxyImage: nginx

# The first line of the page. The server reads it from the API, so a change needs no restart.
greeting: Welcome

# Added to the server's Pods.
podLabels: {}

storage:
  size: 100Mi
  # Left empty, the claim gets the default class.
  className: ''

ingress:
  enabled: true
  host: guestbook.example
  # Left empty, the Ingress gets the default class.
  className: ''
  # A Secret with your own certificate. Left empty, the chart makes a self-signed one.
  tlsSecret: ''

# Three Valkey nodes with automatic failover. The Service cache-db leads to the primary. See docs/guides/redis.md.
#
#   sudo lxpod apply -f examples/redis.yaml
#   sudo lxpod wait rec/cache --for=condition=Ready --timeout=5m
apiVersion: app.redislabs.com/v1
kind: RedisEnterpriseCluster
metadata:
  name: cache
spec:
  nodes: 3

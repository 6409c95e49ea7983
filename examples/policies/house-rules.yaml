# Try it: lxpod policy test examples/policies
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: house-rules
spec:
  rules:
    - name: name-a-team
      match:
        any:
          - resources:
              kinds: [Pod]
      mutate:
        patchStrategicMerge:
          metadata:
            labels:
              +(team): '{{ request.namespace }}'
    - name: pin-images
      match:
        any:
          - resources:
              kinds: [Pod]
      validate:
        failureAction: Enforce
        message: '{{ element.image }} needs a tag other than latest.'
        foreach:
          - list: request.object.spec.[initContainers, containers, ephemeralContainers][]
            pattern:
              image: '*:* & !*:latest'

apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: greetings.guestbook.example
spec:
  group: guestbook.example
  scope: Namespaced
  names: { kind: Greeting, plural: greetings }
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: Text, type: string, jsonPath: .spec.text }
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [text]
              properties:
                text: { type: string, pattern: '^[\w ,.!?-]{1,80}$' }

# One sealed server for a team. docs/serve.md says what it needs, and what has been checked.
#
#   kubectl create configmap notes-fleet --from-file=fleet.toml --from-file=policy.toml
#   kubectl create secret generic notes-tokens --from-file=tokens
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notes
spec:
  replicas: 2
  selector:
    matchLabels: { app: notes }
  template:
    metadata:
      labels: { app: notes }
    spec:
      # Root in the pod is nobody on the node. An unmasked /proc is allowed only so.
      hostUsers: false
      automountServiceAccountToken: false
      # The pause before TERM, the drain, and the end of the jails.
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        # The runtime's default profiles deny the namespaces and mounts that a jail is made of.
        seccompProfile: { type: Unconfined }
        appArmorProfile: { type: Unconfined }
      initContainers:
        - name: sync
          image: &image registry.example.com/sealcask:0.1
          command: [sealcask]
          args: [sync, /etc/sealcask/fleet.toml]
          env: &env
            - { name: SEALCASK_HOME, value: /var/lib/sealcask }
          securityContext: &confined
            procMount: Unmasked
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts: &mounts
            - { name: fleet, mountPath: /etc/sealcask, readOnly: true }
            - { name: tokens, mountPath: /run/tokens, readOnly: true }
            - { name: home, mountPath: /var/lib/sealcask }
            - { name: tmp, mountPath: /tmp }
      containers:
        - name: serve
          image: *image
          command: [sealcask]
          args: [serve, notes, --address, "0.0.0.0:8000", --token-file, /run/tokens/tokens, --max-sessions, "40"]
          env: *env
          securityContext: *confined
          volumeMounts: *mounts
          ports:
            - { name: http, containerPort: 8000 }
          resources:
            requests: { cpu: "1", memory: 4Gi }
            limits: { memory: 4Gi }
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Until the ingress has stopped sending requests here.
            preStop:
              sleep: { seconds: 5 }
      volumes:
        - { name: fleet, configMap: { name: notes-fleet } }
        - { name: tokens, secret: { secretName: notes-tokens } }
        - { name: home, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: notes
spec:
  selector: { app: notes }
  # For callers inside the cluster: a session lives in one pod.
  sessionAffinity: ClientIP
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: notes
  annotations:
    # By the token: the request that opens a session has no id yet, and 2026-07-28 has none at all.
    nginx.ingress.kubernetes.io/upstream-hash-by: "$http_authorization"
    nginx.ingress.kubernetes.io/proxy-body-size: 4m
spec:
  ingressClassName: nginx
  tls:
    - { hosts: [notes.example.com], secretName: notes-tls }
  rules:
    - host: notes.example.com
      http:
        paths:
          - path: /mcp
            pathType: Exact
            backend:
              service: { name: notes, port: { name: http } }
